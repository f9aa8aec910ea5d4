"""Settling how the shared networks read a table: its window, its scale and its inputs."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints, slices
from quorumcast.forecasters.networks.encoding import DateEffects, Encoding, InputCoding
from quorumcast.forecasters.networks.geometry import Geometry
from quorumcast.forecasters.networks.precedents import MOST_CYCLES
from quorumcast.forecasters.networks.windows import Decomposition, Origins
from quorumcast.forecasters.panel import Panel

LONGEST_WINDOW = 4_500
FEWEST_CYCLES, FEWEST_ROWS = 10, 60  # that a window holds, if the series have them
WEEKS = 4  # A window of hours holds so many. Twice as many forecast no better, at twice the cost.
SHORT_PERIOD, LONG_CYCLES = 200, 2.2  # of a longer cycle, a window holds only so many cycles
MOST_LABELS = 200  # of a text input; rarer ones are read as one
CLOSED_ROWS, CLOSED_SHARE = 6, 0.99  # the evidence that a value of an input closes a series
IMPROBABLE = 1e-4  # So many zeros must have had less than this chance,
MOSTLY_ZERO = 0.9  # in series that are zero in less than this share of their rows anyway.
ROOM_TO_GROW = 1.25  # A window holds so many times the rows of the longest series.
REACH = 1.25  # An input acts up to so many times as far from its mean as it was seen.
# A table is sales if under this share of its series, or else of its rows, is negative.
RETURNING, RETURNS = 0.2, 0.001
NO_EFFECTS = DateEffects(np.zeros(0, np.int64), np.zeros(0))


def geometry_for(horizon: int, season: int, period: float | None, longest: int) -> Geometry:
    """Choose the window of history that the networks read.

    `period` is the long cycle, if there is one, and `longest` the rows of the longest series.
    """
    wanted, block = max(FEWEST_CYCLES * season, FEWEST_ROWS, 4 * horizon), Geometry.block_of(season)
    # A week of days, as against a year of weeks, repeats often enough to have a profile.
    week = int(period) if period and season > 1 and period / season in range(2, 8) else 1
    if period:
        cycles = WEEKS if week > 1 else MOST_CYCLES + 0.1 if period < SHORT_PERIOD else LONG_CYCLES
        wanted = max(wanted, int(cycles * period))
    rows = min(wanted, max(int(ROOM_TO_GROW * longest), 3 * block), max(LONGEST_WINDOW, block))
    week = week if rows >= 2 * week else 1
    unit = math.lcm(block, week)
    window = math.ceil(rows / unit) * unit
    return Geometry(horizon, season, period or max(season, horizon), window, week)


def encoding_for(
    panel: Panel,
    geometry: Geometry,
    text: Sequence[bool],
    static_sizes: tuple[int, ...],
    floored: bool,
    leads: tuple[int, ...],
) -> Encoding:
    """Settle all but the dates' effects. `text` says which inputs are categories.

    floored: whether the options let zero be a floor
    """
    seen = ~np.isnan(panel.y)
    y, owner = panel.y[seen], panel.owner[seen]
    negative = np.bincount(owner, y < 0) / np.bincount(owner).clip(1)
    closes = [_closing(values, y, owner) for values in panel.x[seen].T]
    is_open = np.ones(len(y), dtype=bool)
    for values, closing in zip(panel.x[seen].T, closes, strict=True):
        is_open &= ~np.isin(values, closing)
    # A price that is zero whenever the shop is closed is measured on the open rows.
    inputs = tuple(
        _text(values, closing) if is_text else _number(values[is_open], owner[is_open], closing)
        for values, is_text, closing in zip(panel.x[seen].T, text, closes, strict=True)
    )
    numbers = np.ma.masked_invalid(panel.static_numbers)
    centre, spread = (np.ma.filled(each, 0) for each in (numbers.mean(axis=0), numbers.std(axis=0)))
    encoding = Encoding(
        geometry=geometry,
        leads=leads,
        # A few returns among sales leave them sales.
        relative=floored and bool(np.mean(negative > 0) < RETURNING or np.mean(negative) < RETURNS),
        inputs=inputs,
        slopes=np.zeros(sum(each.n_columns for each in inputs) + 1),
        effects=NO_EFFECTS,
        static_sizes=static_sizes,
        static_scaling=np.array([centre, np.where(spread > 0, spread, 1)]).reshape(2, -1),
    )
    return replace(encoding, slopes=np.append(_pooled_slopes(panel, encoding), 0))


def _pooled_slopes(panel: Panel, encoding: Encoding) -> Floats:
    """Of the inputs: the mean of the series' own, each counted by its evidence."""
    count, depths = len(encoding.reach), panel.ends - panel.starts[:-1]
    if not count:
        return np.zeros(0)
    origins = Origins(np.arange(len(depths)), panel.ends, depths, depths > 0, 0 * depths)
    rows, parts = encoding.encode(panel), slices(len(depths), encoding.geometry.window, 100_000)
    fits = [Decomposition.before(origins[some], rows, encoding).regression for some in parts]
    slopes, trust = (
        sum(getattr(fit, n)[:count].sum(axis=1) for fit in fits) for n in ("slopes", "trust")
    )
    return np.asarray(slopes / (trust + 1), np.float64)


def _closing(values: Floats, y: Floats, owner: Ints) -> Floats:
    """The values at which series are zero far more surely than chance would have it."""
    zero: Bools = y == 0
    known = ~np.isnan(values)
    if not zero.any() or not known.any():
        return np.zeros(0)
    chance = (np.bincount(owner, zero) / np.bincount(owner).clip(1))[owner]
    levels, which, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    share, expected = (np.bincount(which, each[known]) / counts for each in (zero, chance))
    sure = (counts >= CLOSED_ROWS) & (share >= CLOSED_SHARE) & (expected**counts < IMPROBABLE)
    closes: Floats = levels[sure & (expected < MOSTLY_ZERO)]
    return closes


def _text(values: Floats, closes: Floats) -> InputCoding:
    labels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    return InputCoding(labels[np.argsort(-counts, kind="stable")[:MOST_LABELS]], closes)


def _number(values: Floats, owner: Ints, closes: Floats) -> InputCoding:
    known = ~np.isnan(values)
    if not known.any():
        return InputCoding(np.zeros(0), closes, reach=0.0)
    values, owner = values[known], owner[known]
    swings = _less_own_mean(values, owner)
    # Prices of cheap and dear items are comparable only as ratios.
    logged = bool(values.min() > 0 and values.var() > 2 * swings.var())
    if logged:
        values = np.log(values)
        swings = _less_own_mean(values, owner)
    spread = float(swings.std())
    if spread and np.isin(values, (values.min(), values.max())).all():
        spread = float(np.ptp(values)) / 2  # however rare a flag is, one row of it is one row
    if spread <= 1e-12 * np.abs(values).max():
        return InputCoding(np.zeros(0), closes, logged, float(values.mean()), reach=0.0)
    reach = REACH * float(np.abs(swings).max()) / spread
    return InputCoding(np.zeros(0), closes, logged, float(values.mean()), spread, reach)


def _less_own_mean(values: Floats, owner: Ints) -> Floats:
    return np.asarray(values - (np.bincount(owner, values) / np.bincount(owner).clip(1))[owner])
