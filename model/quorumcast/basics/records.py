"""Regular rows of numbers, and the roles of their columns."""

from dataclasses import dataclass
from functools import cached_property

from quorumcast.basics.arrays import Floats

LARGEST_VALUE = 1e100  # so that sums of squares stay finite


@dataclass(frozen=True, slots=True)
class Record:
    """One unbroken stretch of evenly spaced rows, oldest first. NaN marks a missing value.

    y: (n_rows, n_targets)
    x: (n_rows, n_drivers), in the order of `Roles.drivers`
    """

    y: Floats
    x: Floats


@dataclass(frozen=True, kw_only=True)
class Roles:
    """The names of a record's columns, by the role that each has.

    categories: the number of labels of each of `inputs`, or 0 for a numeric one; empty if all are
        numeric. A column of labels holds codes from 0, and -1 for one that training never saw.
    """

    targets: tuple[str, ...] = ("y",)
    inputs: tuple[str, ...] = ()
    controls: tuple[str, ...] = ()
    past_inputs: tuple[str, ...] = ()
    categories: tuple[int, ...] = ()

    @cached_property
    def known(self) -> tuple[str, ...]:
        """The columns that are known over the horizon: those of a `future` array."""
        return self.inputs + self.controls

    @property
    def drivers(self) -> tuple[str, ...]:
        """Every column that acts on the targets: those of `Record.x`."""
        return self.inputs + self.controls + self.past_inputs

    @property
    def forecast(self) -> tuple[str, ...]:
        """The columns that members forecast and feed back. Past inputs are among them."""
        return self.targets + self.past_inputs

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column, in the order that the pipeline works in."""
        return self.forecast + self.known
