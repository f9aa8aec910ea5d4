"""Series as the Gaussian process reads them: on a grid, on an even scale, with their inputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints, mean_and_variance, slices
from quorumcast.committee.batch import Batched, grouped, padded_width, pick
from quorumcast.forecasters.context import Context
from quorumcast.forecasters.gaussian_process.grid import DateGrid
from quorumcast.forecasters.gaussian_process.inputs import input_features
from quorumcast.forecasters.panel import Panel

ROWS = 1_100  # So many of the newest rows are read: three years of days.
# A grid starts on a multiple of these many ticks, so that series and origins can share it. The
# second is for long ones. The rows that this adds are missing, and change nothing.
GRAIN, LONG_GRAIN, LONG = 8, 32, 500
# The scale of sales is logarithmic above a knee, which is one of these times their mean.
KNEES = (0.3, 1.0, 4.0)
STRAIGHT_BEYOND = 1.0  # So far above all that was seen, the scale turns straight.
ROUNDING = 1e-9  # A series that varies by less than this share of its size is constant.
# A batch holds about so many values, with room for so many odd rows in each series.
VALUES_AT_ONCE, ODD_ROWS = 500_000, 16


@dataclass(frozen=True)
class SeriesScale:
    """The map to u, in which effects add: asinh(y / unit), or y / unit if `straight`.

    Each field is (n_series, 1). centre, highest: the mean and the largest u that were seen
    """

    straight: Bools
    unit: Floats
    centre: Floats
    highest: Floats

    @classmethod
    def of(cls, y: Floats, seen: Bools, knee: float) -> "SeriesScale":
        mean, variance = mean_and_variance(y, seen)
        straight = y.min(axis=1, keepdims=True) < 0
        unit = np.where(straight, np.sqrt(variance)[:, None], knee * mean[:, None])
        u = np.where(straight, y / unit, np.arcsinh(y / unit))
        centre = mean_and_variance(u, seen)[0][:, None]
        return cls(straight, unit, centre, u.max(axis=1, keepdims=True))

    def apply(self, y: Floats) -> Floats:
        """From values (n_series, n) in the data's units."""
        ratio = y / self.unit
        return np.asarray(np.where(self.straight, ratio, np.arcsinh(ratio)) - self.centre)

    def log_slope(self, y: Floats) -> Floats:
        """The logarithm of du/dy, which makes likelihoods on two scales comparable."""
        return np.asarray(-np.log(np.hypot(self.unit, y * ~self.straight)))

    def undo(self, u: Floats) -> Floats:
        """From (n_series, …) back to the data's units."""
        flat = u.reshape(len(u), -1) + self.centre
        inside = flat.clip(0, (self.highest + STRAIGHT_BEYOND) * ~self.straight)
        growth = np.exp(inside)
        sinh, cosh = (growth - 1 / growth) / 2, (growth + 1 / growth) / 2
        return np.asarray(self.unit * (sinh + (flat - inside) * cosh)).reshape(u.shape)


@dataclass(frozen=True)
class Observations(Batched):
    """A batch of histories that fill one `grid`, and the steps after them.

    places: (n_series,), each one's place in its context
    y, seen: (n_series, grid.size), the target, which is zero where it was not seen
    knee: that of the scale
    features: (n_series, n_features, grid.size + n_ahead), of the inputs, padded with zeros
    groups: (n_series, n_features), each one's place among the inputs' variances
    steps: (n_series, n_steps), the rows past the grid's end that are to be forecast
    familiar: likewise, false where an input leaves the one value that it had in the history
    """

    BY_SERIES = ("places", "y", "seen", "features", "groups", "steps", "familiar")

    grid: DateGrid
    knee: float
    places: Ints
    y: Floats
    seen: Bools
    features: Floats
    groups: Ints
    steps: Ints
    familiar: Bools

    def __len__(self) -> int:
        return len(self.places)

    @cached_property
    def counts(self) -> Ints:
        """(n_series,): the rows that were seen."""
        return np.asarray(self.seen.sum(axis=1))

    @cached_property
    def scale(self) -> SeriesScale:
        return SeriesScale.of(self.y, self.seen, self.knee)

    @cached_property
    def u(self) -> Floats:
        """The target on its scale, and zero where it was not seen."""
        return self.scale.apply(self.y) * self.seen


def observations(context: Context, knee: float) -> Iterator[Observations]:
    """The series that have dates and that vary, in batches that lack about equally many rows."""
    panel, categories = context.panel(ROWS), context.committee.roles.categories
    y = np.where(panel.closed, np.nan, panel.y)
    starts, seen = panel.starts[:-1], ~np.isnan(y)
    least, most = np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)
    varies = most - least > ROUNDING * np.maximum(most, -least)
    first_seen = np.minimum.reduceat(np.where(seen, np.arange(len(y)), len(y)), starts)
    grain = np.where(panel.ends - starts > LONG, LONG_GRAIN, GRAIN)
    firsts = (panel.first_ticks + first_seen - starts) // grain * grain
    sizes = panel.first_ticks + panel.ends - starts - firsts
    lacking, n_ahead = sizes - np.add.reduceat(seen, starts), panel.starts[1:] - panel.ends
    keys = {
        place: (
            DateGrid(each.calendar, context.descriptors.holidays_of(each), first, size),
            padded_width(int(lacking[place]) + ODD_ROWS),
            int(n_ahead[place]),
        )
        for place, (each, first, size) in enumerate(
            zip(context.series, firsts.tolist(), sizes.tolist(), strict=True)
        )
        if varies[place] and each.calendar and each.calendar.dated
    }
    usable = np.array(list(keys))
    for alike in (usable[some] for some in grouped(keys.values())):
        grid, width, _ = keys[alike[0]]
        cost = grid.size * (width + ODD_ROWS * panel.x.shape[1])
        for some in slices(len(alike), cost, VALUES_AT_ONCE):
            yield _batch(panel, y, alike[some], grid, knee, categories)


def _batch(
    panel: Panel, y: Floats, places: Ints, grid: DateGrid, knee: float, categories: tuple[int, ...]
) -> Observations:
    starts, ends, size = panel.starts[places, None], panel.ends[places, None], grid.size
    rows = ends + np.arange(-size, panel.starts[places[0] + 1] - ends[0, 0])
    inside, rows = rows >= starts, np.maximum(rows, starts)
    past, steps = y[rows[:, :size]], panel.ahead[places] - ends
    seen = inside[:, :size] & ~np.isnan(past)
    x = np.where(inside[:, :, None], panel.x[rows], np.nan)
    own = [input_features(*each, categories) for each in zip(x, seen, strict=True) if x.size]
    width = max((len(its_groups) for _, its_groups in own), default=0)
    features, groups = np.zeros((len(x), width, x.shape[1])), np.zeros((len(x), width), np.int64)
    for series, (columns, its_groups) in enumerate(own):
        features[series, : len(its_groups)] = columns.T
        groups[series, : len(its_groups)] = its_groups
    first = pick(x, seen.argmax(axis=1))[:, None]
    constant = ((x[:, :size] == first) | ~seen[:, :, None]).all(axis=1, keepdims=True)
    familiar = ~(constant & (np.abs(pick(x, size + steps) - first) > 0)).any(axis=2)
    target = np.where(seen, past, 0)
    return Observations(grid, knee, places, target, seen, features, groups, steps, familiar)
