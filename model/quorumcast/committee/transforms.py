"""Scales on which a target's noise is more even and its growth more linear.

Each is smooth and defined for every number, so a later history can hold any value.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.basics.stored import Section, Tree, require

Name = Literal["none", "sqrt", "log"]
_LEAST_LOG, _GREATEST_LOG = np.array(-100.0), np.array(100.0)


@dataclass(frozen=True)
class Transform:
    """Like a square root or a logarithm well above a series' unit, and linear near zero."""

    name: Name = "none"
    units: tuple[float, ...] = (1.0,)

    def take(self, series: Ints) -> "Transform":
        if len(self.units) == 1:
            return self
        return Transform(self.name, tuple(self._units[series].tolist()))

    def apply(self, values: Floats) -> Floats:
        if self.name == "none":
            return values
        scaled = values / self._beside(values)
        if self.name == "log":
            return np.arcsinh(scaled)
        return np.asarray((scaled + scaled) / (np.sqrt(np.abs(scaled) + 1) + 1))

    def undo(self, values: Floats) -> Floats:
        if self.name == "none":
            return values
        if self.name == "log":
            held = np.minimum(np.maximum(values, _LEAST_LOG), _GREATEST_LOG)
            return np.asarray(self._beside(values) * np.sinh(held))
        return self._beside(values) * values * (0.25 * np.abs(values) + 1)

    def slope(self, values: Floats) -> Floats:
        """The derivative of `apply`."""
        if self.name == "none":
            return np.ones_like(values)
        unit = self._beside(values)
        scaled = np.abs(values / unit)
        return np.asarray(1 / (unit * np.sqrt(1 + (scaled**2 if self.name == "log" else scaled))))

    @cached_property
    def _units(self) -> Floats:
        return np.array(self.units)

    def _beside(self, values: Floats) -> Floats:
        return self._units.reshape((-1,) + (1,) * (values.ndim - 1))

    def to_stored(self) -> Tree:
        return {"name": self.name, "units": self._units}

    @classmethod
    def from_stored(cls, stored: Section, n_series: int) -> "Transform":
        units = stored.finite("units", None)
        require(len(units) in (1, n_series) and (units > 0).all(), "a transform has wrong units")
        return cls(stored.value("name", Name), tuple(units.tolist()))


RAW = Transform()
