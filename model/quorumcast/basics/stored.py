"""The form in which things are stored, which depends on no name of a class or a field."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from quorumcast.basics.arrays import Bools, Floats, Ints

Tree = dict[str, Any]
"""What a stored thing is written as: JSON values and numpy arrays, under fixed names."""

MAX_COUNT = 10**7  # No stored number of rows or steps is larger, so none can exhaust the memory.
_LARGEST = float(np.finfo(np.float64).max)

_adapter = cache(TypeAdapter[Any])


def strictly(kind: Any, value: Any) -> Any:
    """Validate a JSON `value` as the type `kind`. Raises ValueError if any part has another."""
    return _adapter(kind).validate_json(json.dumps(value, allow_nan=False), strict=True)


@dataclass(frozen=True)
class Section:
    """A checked reader of a stored tree, or of one branch of it.

    Checksums show that a file is whole, not who wrote it. So each part is checked as it is taken,
    and a wrong one raises ValueError or LookupError.
    """

    tree: Mapping[str, Any]

    def value(self, name: str, kind: Any) -> Any:
        """A JSON value of the type `kind`."""
        value = self.tree[name]
        return value if type(value) is kind else strictly(kind, value)

    def count(self, name: str, least: int = 0, most: int = MAX_COUNT) -> int:
        """A whole number in this range."""
        count: int = self.value(name, int)
        require(least <= count <= most, f"{name} is not from {least} to {most}")
        return count

    def counts(self, name: str, least: int = 0, most: int = MAX_COUNT) -> tuple[int, ...]:
        """Any number of whole numbers in this range."""
        counts: tuple[int, ...] = self.value(name, tuple[int, ...])
        require(all(least <= each <= most for each in counts), f"{name} is out of range")
        return counts

    def number(self, name: str, least: float = -_LARGEST, most: float = _LARGEST) -> float:
        """A finite number in this range."""
        number: float = self.value(name, float)
        require(least <= number <= most, f"{name} is not from {least:g} to {most:g}")
        return number

    def floats(self, name: str, *shape: int | None) -> Floats:
        """An array of this shape, in which None stands for any length. It may hold NaN."""
        return self.array(name, np.float64, shape)

    def finite(
        self, name: str, *shape: int | None, least: float = -_LARGEST, most: float = _LARGEST
    ) -> Floats:
        """An array of this shape, whose values are all finite and in this range."""
        array = self.floats(name, *shape)
        require(((least <= array) & (array <= most)).all(), f"{name} is out of range")
        return array

    def ints(self, name: str, *shape: int | None) -> Ints:
        return self.array(name, np.int64, shape)

    def bools(self, name: str, *shape: int | None) -> Bools:
        return self.array(name, np.bool_, shape)

    def array(self, name: str, dtype: type, shape: Sequence[int | None]) -> NDArray[Any]:
        array = self.tree[name]
        if not (
            isinstance(array, np.ndarray)
            and array.dtype == dtype
            and array.ndim == len(shape)
            and all(want in (None, have) for want, have in zip(shape, array.shape, strict=True))
        ):
            raise ValueError(f"{name} is not an array of {dtype.__name__} of shape {tuple(shape)}")
        return array

    def optional(self, name: str) -> "Section | None":
        """A branch that may be null."""
        return self.section(name) if self.has(name) else None

    def section(self, name: str) -> "Section":
        return Section(self.tree[name])

    def has(self, name: str) -> bool:
        return self.tree[name] is not None

    def sections(self, name: str) -> list["Section"]:
        return [Section(tree) for tree in self.tree[name]]


def require(condition: object, what: str) -> None:
    """Raise ValueError, saying `what` is wrong, unless stored values meet the condition."""
    if not condition:
        raise ValueError(what)
