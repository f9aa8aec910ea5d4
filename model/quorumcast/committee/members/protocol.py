"""What a committee asks of every kind of member."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.basics.records import Roles
from quorumcast.basics.stored import Section, Tree
from quorumcast.committee.batch import Aligned


@dataclass(frozen=True)
class Cells:
    """The drivers' values that a derivative is taken by: some columns, in consecutive rows.

    columns: their places in `Roles.columns`. first: the first row, counted from the origin.
    """

    columns: Ints
    first: int
    rows: int


class Run(Protocol):
    """One free run of a group, which can be differentiated."""

    @property
    def outputs(self) -> Floats:
        """(n_members, n_replicas, n_steps, n_outputs), in the data's units."""

    def add_jacobian(self, total: Floats, weights: Floats, cells: Cells) -> None:
        """Add the derivative of the members' weighted sum.

        total: (n_steps, n_targets, n_rows, n_columns)
        weights: (n_members, 1 or n_steps, n_targets)
        """


class Members(Protocol):
    """Members of one kind and one design, for each series of a batch."""

    TAG: ClassVar[str]  # names the kind where it is stored, and never changes

    @property
    def kind(self) -> str:
        """What a description calls them."""

    @property
    def names(self) -> tuple[str, ...]:
        """One for each member."""

    @property
    def depth(self) -> int:
        """The rows of history that they cannot do without."""

    @property
    def span(self) -> int:
        """The most rows of history that they read."""

    @property
    def recursive(self) -> bool:
        """Whether they step on their own forecasts, and so may run away."""

    def forecast(self, rows: Aligned, origins: Ints, steps: int) -> Floats:
        """(n_series, n_members, n_replicas, n_origins, n_steps, n_outputs), in the data's units.

        origins: (n_series, n_origins). From an origin on, only the known drivers may be read.
        The outputs start with the targets.
        """

    def respond(self, values: Floats, origin: int) -> Run:
        """One series' run through the rows of `values` (n_rows, n_columns) from `origin` on."""

    def only(self, members: Ints) -> Self:
        """Some of the members."""

    def take(self, series: Ints) -> Self:
        """The members of some of the series."""

    def settings(self, member: int, roles: Roles, in_full: bool) -> dict[str, Any]:
        """What a description shows of one series' member; `in_full` for the heaviest of a kind."""

    def to_stored(self) -> Tree: ...

    @classmethod
    def from_stored(cls, stored: Section, n_series: int, roles: Roles) -> Self:
        """Raises ValueError or LookupError if anything is amiss."""
