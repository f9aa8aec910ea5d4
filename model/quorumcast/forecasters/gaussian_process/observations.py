"""One series as the Gaussian process reads it: on a grid, on an even scale, with its inputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.forecasters.context import Context
from quorumcast.forecasters.gaussian_process.grid import Grid

ROWS = 1_100  # So many of the newest rows are read: three years of days.
# A grid starts on a multiple of these many ticks, so that series and origins can share it. The
# second is for long ones. The rows that this adds are missing, and change nothing.
GRAIN, LONG_GRAIN, LONG = 8, 32, 500
# The scale of sales is logarithmic above a knee, which is one of these times their mean.
KNEES = (0.3, 1.0, 4.0)
STRAIGHT_BEYOND = 1.0  # So far above all that was seen, the scale turns straight.
MAX_LABELS = 16  # Of a text input, the first so many get an effect.
MAX_RICH_INPUTS = 8  # With more inputs than this, each has one straight effect and no other.
KNOTS, MANY_VALUES = 6, 8  # An input with so many values may act along a curve with so many knots.
DRIFTS = 3  # The stretches of the history in which an input's effect may have changed.
RECENT_ROWS = 5  # A past input is expected to stay at its mean over so many rows.
INPUT_EFFECTS = ("straight", "curved", "a row later", "changing")


@dataclass(frozen=True)
class Scale:
    """From the data's units to u, in which effects add: asinh(y / unit), or y / unit if `straight`.

    centre, highest: the mean and the largest u that were seen
    """

    straight: bool
    unit: float
    centre: float
    highest: float

    @classmethod
    def of(cls, y: Floats, knee: float) -> "Scale":
        straight = bool(y.min() < 0)
        unit = float(y.std() if straight else knee * y.mean())
        u = y / unit if straight else np.arcsinh(y / unit)
        return cls(straight, unit, float(u.mean()), float(u.max()))

    def apply(self, y: Floats) -> Floats:
        return np.asarray(
            (y / self.unit if self.straight else np.arcsinh(y / self.unit)) - self.centre
        )

    def log_slope(self, y: Floats) -> float:
        """The logarithm of du/dy, summed, which makes likelihoods on two scales comparable."""
        return -float(np.log(np.hypot(self.unit, y * (not self.straight))).sum())

    def undo(self, u: Floats) -> Floats:
        u = u + self.centre
        if self.straight:
            return u * self.unit
        inside = u.clip(0, self.highest + STRAIGHT_BEYOND)
        return np.asarray(self.unit * (np.sinh(inside) + (u - inside) * np.cosh(inside)))


@dataclass(frozen=True)
class Observations:
    """A history that fills its `grid`, and the steps after it.

    index: the series' place in its context
    y: (grid.size,), the target, with NaN where it was not seen. knee: that of its scale.
    features: (grid.size + n_ahead, n_features), of the inputs
    groups: (n_features,), each one's place among the inputs' variances
    steps: (n_steps,), the rows past the grid's end that are to be forecast
    familiar: (n_steps,), false where an input leaves the one value that it had in the history
    """

    index: int
    grid: Grid
    y: Floats
    knee: float
    features: Floats
    groups: Ints
    steps: Ints
    familiar: Bools

    @cached_property
    def seen(self) -> Bools:
        return ~np.isnan(self.y)

    @cached_property
    def scale(self) -> Scale:
        return Scale.of(self.y[self.seen], self.knee)

    @cached_property
    def u(self) -> Floats:
        """The target on its scale, and zero where it was not seen."""
        return np.nan_to_num(self.scale.apply(self.y))


def observations(context: Context, knee: float) -> Iterator[Observations]:
    """Those of the series that have dates and that vary."""
    panel, categories = context.panel(ROWS), context.committee.roles.categories
    y = np.where(panel.closed, np.nan, panel.y)
    for index, series in enumerate(context.series):
        start, end, stop = panel.starts[index], panel.ends[index], panel.starts[index + 1]
        rows = np.flatnonzero(~np.isnan(y[start:end]))
        if not (series.calendar and series.calendar.dated and len(rows)):
            continue
        tick, grain = int(panel.first_ticks[index]), LONG_GRAIN if end - start > LONG else GRAIN
        first = int((tick + rows[0]) // grain * grain)
        places = np.arange(start + first - tick, stop)
        inside, size = places >= start, int(end - places[0])
        own = np.where(inside, y[places.clip(start)], np.nan)[:size]
        if (
            not (seen := ~np.isnan(own)).any()
            or np.ptp(own[seen]) <= 1e-9 * np.abs(own[seen]).max()
        ):
            continue
        x = np.where(inside[:, None], panel.x[places.clip(start)], np.nan)
        steps, met = panel.ahead[index] - end, x[:size][seen]
        yield Observations(
            index,
            Grid(series.calendar, context.descriptors.holidays_of(series), first, size),
            own,
            knee,
            *_input_features(x, seen, categories),
            steps,
            ~((np.ptp(met, axis=0) == 0) & (np.abs(x[size + steps] - met[0]) > 0)).any(axis=1),
        )


def _input_features(x: Floats, seen: Bools, categories: tuple[int, ...]) -> tuple[Floats, Ints]:
    """Columns whose weighted sum is the inputs' effect, and the group of each."""
    columns, groups = [np.zeros((len(x), 0))], list[int]()
    for place, values in enumerate(x.T):
        if not len(known := (past := values[: len(seen)][seen])[~np.isnan(past)]):
            continue
        if place < len(categories) and categories[place]:
            effects = [values[:, None] == np.unique(known)[:MAX_LABELS] * 1.0]
        else:
            effects = _effects_of_number(values, known, seen, x.shape[1] <= MAX_RICH_INPUTS)
        for kind, own in enumerate(effects):
            varies = np.ptp(own[: len(seen)][seen] * 1.0, axis=0) > 0
            columns.append(own[:, varies])
            groups += [place * len(INPUT_EFFECTS) + kind] * int(varies.sum())
    return np.hstack(columns), np.array(groups, np.int64)


def _effects_of_number(values: Floats, known: Floats, seen: Bools, rich: bool) -> list[Floats]:
    """One matrix for each of `INPUT_EFFECTS`. An input acts up to half its range beyond that."""
    first, size = int(seen.argmax()), len(seen)
    low, span = known.min(), np.ptp(known) or np.inf
    usual = np.where(np.arange(len(values)) < size, known.mean(), known[-RECENT_ROWS:].mean())
    share = ((np.where(np.isnan(values), usual, values) - low) / span).clip(-0.5, 1.5)
    straight = (share - (known.mean() - low) / span)[:, None]
    if not rich:
        return [straight]
    knots = np.linspace(0, 1, KNOTS if len(np.unique(known)) >= MANY_VALUES else 0)
    curved = np.exp(-0.5 * ((share.clip(0, 1)[:, None] - knots) * (KNOTS - 1)) ** 2)
    age = np.arange(len(values)) - first
    earlier = straight[np.maximum(age - 1, 0) + first]
    stretches = (age[:, None] * DRIFTS / (size - first) - np.arange(DRIFTS)).clip(0, 1)
    return [straight, curved, earlier, straight * stretches]
