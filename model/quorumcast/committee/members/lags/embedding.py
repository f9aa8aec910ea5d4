"""From columns of data to a network's inputs: transform, standardise, lag, and project."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.basics.records import Roles
from quorumcast.basics.stored import MAX_COUNT, Section, Tree, require
from quorumcast.committee.members.lags.network import Signals
from quorumcast.committee.members.lags.rollout import RolloutWindows
from quorumcast.committee.transforms import Transform

Lags = tuple[tuple[int, ...], ...]  # for each column
MARGIN = 0.25  # A limited rollout may leave the range seen so far by this share of it.


def depth_of(lags: Lags) -> int:
    """Return the number of rows of history that `lags` read."""
    return max(max(own, default=0) for own in lags)


class _TapLayout(NamedTuple):
    """For each tap, its place in the flat data and the step from which it reads a forecast."""

    places: Ints
    unknown_from: Ints
    feedback: Floats


@dataclass(frozen=True, kw_only=True)
class Embedding:
    """The way from a history's columns to a network's inputs.

    A tap is one column at one lag. The inputs are `projection` (n_inputs, n_taps) times the
    standardised taps.

    The first `fed_back` columns are the networks' outputs. `transform` acts on column 0.
    """

    transform: Transform
    centre: Floats
    scale: Floats
    fed_back: int
    lags: Lags
    projection: Floats
    variances: Floats  # of all principal components of the taps
    kept: Ints  # the components that the projection holds
    # (2, fed_back, 1): the outputs' range in training. A network that runs free can escape through
    # its skip path where it saw no data, so its rollout is held near it. Driven models have none.
    limits: Floats | None = None

    @cached_property
    def taps(self) -> tuple[Ints, Ints]:
        """The column and the lag of each tap."""
        pairs = [(column, lag) for column, lags in enumerate(self.lags) for lag in lags]
        columns, lags = np.array(pairs).T
        return columns, lags

    @cached_property
    def depth(self) -> int:
        """The number of rows of history that the taps read."""
        return depth_of(self.lags)

    def standardise(self, values: Floats) -> Floats:
        """Transform and standardise `values` (…, n_columns)."""
        if self.transform.name != "none":
            values = values.copy()
            values[..., 0] = self.transform.apply(values[..., 0])
        return (values - self.centre) / self.scale

    def restore(self, outputs: Signals) -> Floats:
        """Turn a network's outputs (…, fed_back) back into the data's units."""
        values = outputs * self.scale[: self.fed_back] + self.centre[: self.fed_back]
        if self.transform.name != "none":
            values[..., 0] = self.transform.undo(values[..., 0])
        return values

    def read(
        self, standard: Floats, origins: Ints, steps: int, measured_outputs: int = 0
    ) -> Floats:
        """Read the taps (n_taps, n_steps, n_origins), with zero for all that must be forecast."""
        places, unknown_from, _ = self._tap_layout(measured_outputs)
        ahead = np.arange(steps)[:, None]
        rows = (ahead + origins) * standard.shape[1]
        taps: Floats = standard.take(places + rows, mode="clip")
        np.copyto(taps, 0, where=ahead >= unknown_from)
        return taps

    def feedback(self, steps: int, measured_outputs: int = 0) -> Floats:
        """Return the matrix `RolloutWindows.feedback`, by which forecasts enter later inputs."""
        matrix = self._tap_layout(measured_outputs).feedback
        return matrix[:, max(matrix.shape[1] - (steps - 1) * self.fed_back, 0) :]

    def windows(
        self,
        standard: Floats,
        origins: Ints,
        steps: int,
        measured_outputs: int = 0,
        seen: Floats | None = None,
    ) -> RolloutWindows:
        """Build the windows of `steps` that start at the `origins`.

        measured_outputs: so many of the last outputs are read from the data, not forecast
        seen: (2, fed_back, 1 or n_origins), the outputs' range in the histories, if those are new
        """
        taps = self.read(standard, origins, steps, measured_outputs)
        known = self.projection.dot(taps.reshape(len(taps), -1))
        limits = self.limits
        if limits is not None:
            low, high = (
                limits
                if seen is None
                else (np.minimum(limits[0], seen[0]), np.maximum(limits[1], seen[1]))
            )
            margin = MARGIN * (high - low)
            limits = np.array([low - margin, high + margin])
        return RolloutWindows(
            known.reshape(-1, steps, len(origins)), self.feedback(steps, measured_outputs), limits
        )

    def to_stored(self) -> Tree:
        return {
            "transform": self.transform.to_stored(),
            "centre": self.centre,
            "scale": self.scale,
            "lags": self.lags,
            "projection": self.projection,
            "variances": self.variances,
            "kept": self.kept,
            "limits": self.limits,
        }

    @classmethod
    def from_stored(cls, stored: Section, roles: Roles) -> Self:
        lags = stored.value("lags", Lags)
        columns = len(roles.columns)
        fed_back = len(roles.forecast)
        require(len(lags) == columns, "there are not lags for each column")
        require(all(0 <= lag <= MAX_COUNT for own in lags for lag in own), "a lag is impossible")
        return cls(
            transform=Transform.from_stored(stored.section("transform"), 1),
            centre=stored.finite("centre", columns),
            scale=stored.finite("scale", columns),
            fed_back=fed_back,
            lags=lags,
            projection=stored.finite("projection", None, sum(map(len, lags))),
            variances=stored.finite("variances", None),
            kept=stored.ints("kept", None),
            limits=stored.floats("limits", 2, fed_back, 1) if stored.has("limits") else None,
        )

    @cached_property
    def _tap_layouts(self) -> dict[int, _TapLayout]:
        return {}

    def _tap_layout(self, measured_outputs: int) -> _TapLayout:
        if measured_outputs not in self._tap_layouts:
            self._tap_layouts[measured_outputs] = self._lay_out_taps(measured_outputs)
        return self._tap_layouts[measured_outputs]

    def _lay_out_taps(self, measured_outputs: int) -> _TapLayout:
        columns, lags = self.taps
        fed = columns < self.fed_back - measured_outputs
        depth = int(lags[fed].max(initial=0))
        matrix = np.zeros((len(self.projection), depth * self.fed_back))
        matrix[:, (depth - lags[fed]) * self.fed_back + columns[fed]] = self.projection[:, fed]
        places, never = columns - lags * len(self.lags), np.iinfo(np.int64).max
        return _TapLayout(places[:, None, None], np.where(fed, lags, never)[:, None, None], matrix)
