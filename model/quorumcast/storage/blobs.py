"""JSON and arrays as one run of bytes. Reading runs no code; equal input gives equal bytes."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from quorumcast.basics.stored import Section, Tree, require
from quorumcast.errors import InvalidModelFile

FORMAT = 3
# These JSON keys refer to an array: as it is, or of doubles that single precision holds exactly.
_ARRAY, _DOUBLES = "$array", "$doubles"
_DAMAGE = (SafetensorError, ValueError, TypeError, LookupError, AttributeError, ArithmeticError)


def to_blob(holds: str, tree: Tree) -> bytes:
    """Write `tree` as JSON beside its arrays, as safetensors. `holds` names what it is."""
    arrays: dict[str, NDArray[Any]] = {}

    def set_aside(array: NDArray[Any]) -> dict[str, str]:
        name, single = str(len(arrays)), _exact_singles(array)
        arrays[name] = np.ascontiguousarray(array if single is None else single)
        return {_ARRAY if single is None else _DOUBLES: name}

    whole = {"format": FORMAT, "holds": holds, **tree}
    text = json.dumps(whole, separators=(",", ":"), default=set_aside).encode()
    return save({**arrays, "json": np.frombuffer(text, np.uint8)})


@contextmanager
def open_blob(
    blob: bytes,
    holds: str,
    from_format_1: Callable[[Tree, Tree], Tree],
    from_format_2: Callable[[Tree], Tree] = dict,
) -> Iterator[Section]:
    """Open what `to_blob` stored. Anything amiss in it raises InvalidModelFile.

    `from_format_1` makes a tree of format 2 from the JSON and the arrays of a blob of format 1.
    `from_format_2` makes today's tree from that; by default the two formats are the same.
    """
    try:
        arrays = load(bytes(blob))
        tree = json.loads(
            arrays.pop("json").tobytes(),
            object_hook=partial(_with_array, arrays),
        )
        if (found := format_of(tree)) == 1:
            tree = from_format_1(tree, arrays)
        else:
            require(tree["holds"] == holds, f"this is no {holds}")
        yield Section(tree if found == FORMAT else from_format_2(tree))
    except InvalidModelFile:
        raise
    except (*_DAMAGE, RecursionError) as error:
        raise InvalidModelFile(f"the model's contents are damaged ({error!r:.200})") from error


def _exact_singles(array: NDArray[Any]) -> NDArray[np.float32] | None:
    """The array in single precision if that loses nothing, as for counts; else None."""
    if array.dtype != np.float64:
        return None
    with np.errstate(over="ignore"):
        single = array.astype(np.float32)
    return single if ((single == array) | (array != array)).all() else None


def _with_array(arrays: Tree, node: Tree) -> Any:
    if len(node) == 1 and _ARRAY in node:
        return arrays[node[_ARRAY]]
    if len(node) == 1 and _DOUBLES in node:
        return arrays[node[_DOUBLES]].astype(np.float64)
    return node


def format_of(tree: Mapping[str, Any]) -> int:
    """The format of a blob or of a stored record. Format 1 did not always state itself."""
    found = tree.get("format", 1)
    if type(found) is not int or not 1 <= found <= FORMAT:
        raise InvalidModelFile(
            f"what is stored has format {found!r:.20}, and this version reads up to format {FORMAT}"
        )
    return found
