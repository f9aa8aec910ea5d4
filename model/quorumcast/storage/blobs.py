"""JSON and arrays as one run of bytes. Reading runs no code; equal input gives equal bytes."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from quorumcast.errors import InvalidModelFile
from quorumcast.stored import Section, Tree, require

FORMAT = 2
_ARRAY = "$array"
_DAMAGE = (SafetensorError, ValueError, TypeError, LookupError, AttributeError, ArithmeticError)


def to_blob(holds: str, tree: Tree) -> bytes:
    """`tree` as JSON beside its arrays, in the safetensors format. `holds` says what it is."""
    arrays: dict[str, NDArray[Any]] = {}

    def set_aside(array: NDArray[Any]) -> dict[str, str]:
        arrays[name := str(len(arrays))] = np.ascontiguousarray(array)
        return {_ARRAY: name}

    whole = {"format": FORMAT, "holds": holds, **tree}
    text = json.dumps(whole, separators=(",", ":"), default=set_aside).encode()
    return save({**arrays, "json": np.frombuffer(text, np.uint8)})


@contextmanager
def open_blob(blob: bytes, holds: str, upgrade: Callable[[Tree, Tree], Tree]) -> Iterator[Section]:
    """What `to_blob` stored. Whatever is amiss in it raises InvalidModelFile.

    `upgrade` makes today's tree from the JSON and the arrays of a blob of format 1.
    """
    try:
        arrays = load(bytes(blob))
        tree = json.loads(
            arrays.pop("json").tobytes(),
            object_hook=lambda node: arrays[node[_ARRAY]] if node.keys() == {_ARRAY} else node,
        )
        if format_of(tree) == 1:
            tree = upgrade(tree, arrays)
        else:
            require(tree["holds"] == holds, f"this is no {holds}")
        yield Section(tree)
    except InvalidModelFile:
        raise
    except (*_DAMAGE, RecursionError) as error:
        raise InvalidModelFile(f"the model's contents are damaged ({error!r:.200})") from error


def format_of(tree: Mapping[str, Any]) -> int:
    """The format of a blob or of a stored record. Format 1 did not always state itself."""
    found = tree.get("format", 1)
    if type(found) is not int or not 1 <= found <= FORMAT:
        raise InvalidModelFile(
            f"what is stored has format {found!r:.20}, and this version reads up to format {FORMAT}"
        )
    return found
