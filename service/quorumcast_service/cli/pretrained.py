"""The command that fetches and checks the pretrained model's weights."""

import shutil
from pathlib import Path
from typing import Annotated

from typer import Option

CopyTo = Annotated[
    Path | None,
    Option(file_okay=False, help="Also copy them to this folder, for a site with no internet."),
]


def pretrained(copy_to: CopyTo = None) -> None:
    """Download and check the weights that QUORUMCAST_PRETRAINED names: Chronos-2 by default."""
    from quorumcast.forecasters.pretrained.weights import ARRAYS, CONFIG, find_weights

    weights = find_weights()
    if copy_to:
        copy_to.mkdir(parents=True, exist_ok=True)
        for name in (CONFIG, ARRAYS):
            shutil.copyfile(weights.folder / name, copy_to / name)
    print(f"folder: {copy_to or weights.folder}\ndigest: {weights.digest}")
