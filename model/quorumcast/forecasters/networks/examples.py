"""Drawing origins from a panel, and turning them into examples to learn from."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from quorumcast.basics.arrays import TINY, Floats, Ints, slices
from quorumcast.forecasters.networks.encoding import Encoded, Encoding
from quorumcast.forecasters.networks.features import Baseline, Features, describe
from quorumcast.forecasters.networks.gradient import Examples
from quorumcast.forecasters.networks.windows import LEAST_KNEE, Origins
from quorumcast.forecasters.panel import Panel

STEPS = 12  # drawn for each origin of a longer horizon
VALUES_AT_ONCE = 100_000  # of windows, so that their arrays stay in the processor's cache
# The shares of origins that are shown without dates, as new series, and without their last rows.
UNDATED, CUT_SHORT, GAPPED = 0.03, 0.05, 0.04
SURPRISE = 15.0  # in units of noise. Rarer rows would only teach a network to give up.
FIRST_ORIGINS = 0.05  # The chance of a series' first origin, relative to that of a settled one.
LARGEST_TRUTH = 1e4  # In units of noise, so that single precision holds any loss.
LEAST_CHANGE = 0.05  # A series' usual change counts as at least this share of its noise.
HEAVIEST = 4.0  # an example's weight, in median weights


@dataclass(frozen=True)
class Source:
    """A panel that examples come from.

    limits: (n_series,), the first row that is not to be used
    """

    panel: Panel
    encoding: Encoding
    rows: Encoded
    limits: Ints

    def after(self, firsts: Ints, count: int, rng: np.random.Generator) -> Examples:
        """Examples from origins at or after each series' row in `firsts`, as they really were."""
        row, owner = self.candidates
        room = np.minimum(self.limits - firsts, self.encoding.geometry.horizon)
        fitting = (row >= firsts[owner]) & (row <= (self.limits - room)[owner])
        some = rng.permutation(np.flatnonzero(fitting))[:count]
        depth = row[some] - self.panel.starts[owner[some]]
        return self._examples(Origins(owner[some], row[some], depth, depth > 0, 0 * depth), rng)

    @cached_property
    def candidates(self) -> tuple[Ints, Ints]:
        """The rows that can be an origin, with their series: those after a value other than 0."""
        panel, owner = self.panel, self.panel.owner
        row = np.arange(len(owner))
        begun = np.maximum.accumulate(np.where(np.nan_to_num(panel.y) != 0, row, -1))
        after = np.concatenate([[-1], begun[:-1]])
        alive = after >= panel.starts[owner]
        usable = alive & (row < self.limits[owner])
        return row[usable], owner[usable]

    def chances(self, recency: float) -> Floats:
        """Cumulative, over the candidates. A series' first few origins are less likely.

        recency: the half-life of an origin's chance, as a share of the longest series
        """
        row, owner = self.candidates
        starts, geometry = self.panel.starts, self.encoding.geometry
        span = (self.limits - starts[:-1]).max()
        depth, length = row - starts[owner], (self.limits - starts[:-1])[owner]
        settled = np.minimum(depth / np.minimum(length / 2, geometry.window / 2), 1)
        chance = 0.5 ** ((self.limits[owner] - row) / (recency * span)) * (FIRST_ORIGINS + settled)
        # The next forecasts will start at the hour or on the day at which the series end.
        chance *= 1 + geometry.season * ((self.panel.ends[owner] - row) % geometry.season == 0)
        # Long series have more to teach, but not so much more as to drown the short ones.
        total = (chance / np.sqrt(np.bincount(owner, chance)[owner])).cumsum()
        return np.asarray(total / total[-1])

    def draw(self, count: int, chances: Floats, rng: np.random.Generator) -> Examples:
        rows, owners = self.candidates
        picks = np.searchsorted(chances, rng.random(count))
        row, series = rows[picks], owners[picks]
        depth = row - self.panel.starts[series]
        short = np.exp(rng.random(count) * np.log(depth)).astype(np.int64)
        depth = np.where(rng.random(count) < CUT_SHORT, short, depth)
        blind = np.minimum(rng.geometric(0.5, count) * (rng.random(count) < GAPPED), depth - 1)
        origins = Origins(series, row, depth, rng.random(count) >= UNDATED, blind)
        return self._examples(origins, rng)

    def _examples(self, origins: Origins, rng: np.random.Generator) -> Examples:
        count, horizon = len(origins.row), self.encoding.geometry.horizon
        n_steps = min(STEPS, horizon)
        strata = (np.arange(n_steps) + rng.random((count, n_steps))) / n_steps
        steps, window = (strata * horizon).astype(np.int64), self.encoding.geometry.window
        parts = [self._part(origins[s], steps[s]) for s in slices(count, window, VALUES_AT_ONCE)]
        features = (
            np.concatenate([getattr(part.features, each.name) for part in parts])
            for each in fields(Features)
        )
        truth, floor, weights = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("truth", "floor", "weights")
        )
        usual = np.median(weights[weights > 0]) if weights.any() else 1
        return Examples(Features(*features), truth, floor, (weights / usual).clip(max=HEAVIEST))

    def _part(self, origins: Origins, steps: Ints) -> Examples:
        features, baseline = describe(origins, steps, self.rows, self.encoding)
        at = origins.row[:, None] + steps
        y = np.where(at < self.limits[origins.series, None], self.panel.y[at], np.nan)
        usable = ~np.isnan(y) & ~baseline.closed & (baseline.scale.knee > LEAST_KNEE)
        truth = baseline.read(np.where(usable, y, 0)).clip(-LARGEST_TRUTH, LARGEST_TRUTH)
        floor = np.where(baseline.scale.relative, baseline.read(np.zeros_like(y)), -np.inf)
        weights = np.where(usable, _worth(baseline), 0) / (np.abs(truth) / SURPRISE).clip(1) ** 2
        arrays = (truth, np.minimum(floor, truth), weights)
        return Examples(features, *(each.astype(np.float32) for each in arrays))


def _worth(baseline: Baseline) -> Floats:
    """What a unit of the network's error costs, in the series' usual changes."""
    scale = baseline.scale
    slope = (
        scale.knee
        * np.cosh((baseline.base + scale.centre).clip(scale.low, scale.high))
        * baseline.noise
    )
    return np.asarray(slope / np.maximum(baseline.change, LEAST_CHANGE * slope + TINY))
