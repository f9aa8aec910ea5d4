"""Writing to the disk without losing what was there."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path


def write_atomically(path: str | PathLike[str], pieces: Iterable[bytes]) -> None:
    """Write a file so that a failure leaves the old one as it was."""
    partial = Path(f"{Path(path)}.partial")
    try:
        with partial.open("wb") as stream:
            stream.writelines(pieces)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
