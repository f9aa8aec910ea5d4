"""Scales on which a target's noise is more even and its growth more linear.

Each is smooth and defined for every number, so a later history can hold any value.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from quorumcast.arrays import Floats

_LEAST_LOG, _GREATEST_LOG = np.array(-100.0), np.array(100.0)


@dataclass(frozen=True)
class Transform:
    """Like a square root or a logarithm well above `unit`, and linear near zero."""

    name: Literal["none", "sqrt", "log"] = "none"
    unit: float = 1.0

    def apply(self, values: Floats) -> Floats:
        if self.name == "none":
            return values
        unit, root, gain, _ = self._constants
        if self.name == "log":
            return np.arcsinh(values / unit)
        return values * gain / (np.sqrt(np.abs(values) + unit) + root)

    def undo(self, values: Floats) -> Floats:
        if self.name == "none":
            return values
        unit, _, _, quarter = self._constants
        if self.name == "log":
            held: Floats = values.clip(_LEAST_LOG, _GREATEST_LOG)
            return unit * np.sinh(held)
        return values * (np.abs(values) * quarter + unit)

    @cached_property
    def _constants(self) -> list[Floats]:
        """As arrays: converting a float takes numpy as long as the sum on a short forecast."""
        root = self.unit**0.5
        return [np.array(value) for value in (self.unit, root, 2 / root, self.unit / 4)]

    def slope(self, values: Floats) -> Floats:
        """The derivative of `apply`."""
        if self.name == "none":
            return np.ones_like(values)
        scaled = np.abs(values / self.unit)
        return np.asarray(
            1 / (self.unit * np.sqrt(1 + (scaled**2 if self.name == "log" else scaled)))
        )


RAW = Transform()
