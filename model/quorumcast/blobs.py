"""JSON and arrays as one run of bytes. Reading runs no code; equal input gives equal bytes."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from quorumcast.errors import InvalidModelFile

Arrays = Mapping[str, NDArray[Any]]


def to_blob(meta: Mapping[str, Any], arrays: Arrays) -> bytes:
    """Store `meta` as JSON beside the arrays, in the safetensors format."""
    text = json.dumps(meta, separators=(",", ":")).encode()
    tensors = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    return save({**tensors, "json": np.frombuffer(text, np.uint8)})


@contextmanager
def open_blob(blob: bytes) -> Iterator[tuple[Any, Arrays]]:
    """Give back what `to_blob` stored. Whatever is amiss in it raises InvalidModelFile."""
    try:
        arrays = load(bytes(blob))
        yield json.loads(arrays.pop("json").tobytes()), arrays
    except InvalidModelFile:
        raise
    except (
        SafetensorError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise InvalidModelFile(f"the model's contents are damaged ({error!r:.200})") from error
