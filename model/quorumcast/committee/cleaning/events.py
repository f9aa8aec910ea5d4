"""Taking one-offs, passing shocks and lasting steps out of a history.

A row is judged against the noise and against the history's other departures. If many rows lie far
out, that is the nature of the series, and only those far beyond them are set aside.
"""

from typing import NamedTuple

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, masked_median, mean_and_variance
from quorumcast.committee.batch import pick
from quorumcast.committee.cleaning.jumps import Jump, find_jumps
from quorumcast.committee.cleaning.lifecycle import Cycles
from quorumcast.committee.cleaning.usual import (
    MEAN_TO_DEVIATION,
    RECURS,
    bridged,
    change_scale,
    least_scale,
    recurs,
    usual_pattern,
)

ONE_OFF = 4.5  # A one-off lies so many standard deviations of a change from its neighbours.
# It also lies this many times as far out as all but a few rows: three, and one in so many.
BEYOND_THE_REST, FEW_ROWS, ROWS_PER_ODD_ROW = 2.5, 3, 25
# Among the newest rows, which weigh most in a forecast, this share of the deviations is enough.
NEWEST_ROWS, NEWEST_SHARE = 4, 0.65
SPIKE, SPIKE_SCORE = 1.6, 2.2  # A rise by this logarithm, five times over, needs only so many.
MIN_ROWS = 6  # In fewer rows nothing can be told from the noise.
MANY_CYCLES = 4  # From here on, what recurs is in the usual pattern, and one like change is chance.
# Nothing follows the last row to show what it is. It is doubted by degrees, as its change goes from
# the first to the second of these: in standard deviations, and as a logarithm (a quarter more, to
# two thirds more). Small changes mostly last, however unusual, unless they are absurdly so.
DOUBTED_SCORES, DOUBTED_SIZES, ABSURD = (1.2, 2.4), (0.2, 0.5), 12.0
# Each earlier change of this share of its size that held lessens the doubt, by half as much for
# every so many rows since. A wild youth says little about a series that has long been calm.
PRECEDENT, PRECEDENT_HALF_LIFE = 0.8, 12
RECENT_CHANGES, MIN_CHANGES = 30, 4  # The last change is set against those before it.
WILDEST_CHANGE = 4  # Among them, none counts for more than so many medians.
# A young step shows this share of its size in these last parts of its rows. Else it is fading.
HOLDING, HOLDING_PARTS = 0.7, (1 / 2, 1 / 6)
# This share of a step still shows between the medians of so many patiences before and after it.
LASTING_SHARE, WIDE_PATIENCES = 0.6, 4
YEARLY_SHARE = 0.4  # Less is asked from one year to the next, where the drift may be misjudged.
OPENING = 0.1  # In this first share of a history, a jump may be the end of an earlier shock.


class LevelShift(NamedTuple):
    """A lasting change of one series' level, by `size` into `row`."""

    series: int
    row: int
    size: float


class Events(NamedTuple):
    """What was found in a batch of histories. Arrays are (n_series, n_rows), but for `level_risk`.

    levels: without one-offs and shocks, and with steps made up for
    rest: the levels as they were, less their usual pattern
    changed: the known rows whose levels differ from the given ones
    odd: those of them that were set aside
    level_risk: (n_series,), how far the level ahead is off if the last rows were misread
    """

    levels: Floats
    rest: Floats
    changed: Bools
    odd: Bools
    steps: list[LevelShift]
    level_risk: Floats

    @classmethod
    def none(cls, levels: Floats) -> "Events":
        changed, odd = np.zeros((2, *levels.shape), dtype=bool)
        return cls(levels, levels, changed, odd, [], np.zeros(len(odd)))


def find_events(
    levels: Floats,
    known: Bools,
    stray: Bools,
    seasons: tuple[int, ...],
    cycles: Cycles,
    smooth: Bools,
) -> Events:
    """Find the one-offs, shocks and level shifts of each history, and take them out.

    `levels` (n_series, n_rows) count where they are `known`, and are bridged elsewhere.

    stray: the rows that say nothing of the noise
    smooth: (n_series,), whether changes tend to go on. Then only a single wild one counts.
    """
    if levels.shape[1] < MIN_ROWS:
        return Events.none(bridged(levels, known))
    pattern, n_cycles = usual_pattern(levels, known, cycles.season)
    events = Events.none(bridged(levels - pattern, known))
    rest, odd = events.levels, events.odd
    noise = change_scale(rest, known & ~stray, n_cycles)
    many_cycles = (n_cycles >= MANY_CYCLES) & (cycles.season != round(cycles.year))
    odd[:] = _one_offs(rest, known, noise, seasons, many_cycles)
    if odd.any():
        rest[:] = bridged(rest, known & ~odd)
    with_shocks = rest.copy()  # Last year's shock may be this year's season.
    for series, jump in find_jumps(rest, known, noise, seasons, cycles, smooth):
        if jump.end:
            _bridge_shock(jump, events, series)
        elif _lasts(with_shocks[series], jump, cycles):
            with_shocks[series, : jump.row] += _level_step(jump, events, series, cycles.patience)
    odd &= known
    last_change = np.abs(rest[:, -1] - rest[:, -2])
    if len(
        some := np.flatnonzero(last_change > np.minimum(DOUBTED_SIZES[0], ONE_OFF * noise[:, -1]))
    ):
        doubted, clear = _doubted_change(
            rest[some], (known & ~odd)[some], n_cycles[some], seasons, smooth[some]
        )
        rest[some, -1] -= doubted
        events.changed[some, -1] |= doubted != 0
        odd[some, -1] |= clear
        events.level_risk[some] = np.where(doubted != 0, doubted, events.level_risk[some])
    return events._replace(
        levels=rest + pattern, rest=levels - pattern, changed=events.changed | odd
    )


def _one_offs(
    rest: Floats, known: Bools, noise: Floats, seasons: tuple[int, ...], many_cycles: Bools
) -> Bools:
    """Rows far from the median of five, which finds one or two in a row.

    The last but one may be the end of a shock, so it must be far from both of its neighbours.
    One that recurs with a season is none. But after `many_cycles` of the first season, such as
    weeks, two in a row are still chance, and it takes three.
    """
    mirrored = np.concatenate([rest[:, 2:0:-1], rest], axis=1)
    around = (mirrored[:, first : first + rest.shape[1] - 2] for first in range(5))
    departures, limits = np.zeros(rest.shape), ONE_OFF * noise
    departures[:, :-2] = rest[:, :-2] - _median_of_five(*around)
    departures[:, -2] = rest[:, -2] - np.sort(rest[:, -3:], axis=1)[:, 1]
    limits[:, -NEWEST_ROWS:] *= NEWEST_SHARE
    limits = np.where(departures > SPIKE, np.minimum(limits, SPIKE_SCORE * noise), limits)
    sizes = np.abs(departures) * known
    odd = sizes > limits
    if not odd.any():
        return odd
    spared = np.minimum(FEW_ROWS + known.sum(axis=1) // ROWS_PER_ODD_ROW, rest.shape[1] - 1)
    odd &= sizes > BEYOND_THE_REST * pick(np.sort(sizes, axis=1), -1 - spared)[:, None]
    departures[:, -1] = rest[:, -1] - np.median(rest[:, -5:], axis=1)
    usual = recurs(departures, seasons[:1])
    if seasons and usual[odd].any():
        far = np.abs(departures) > RECURS * limits
        usual &= _one_of_three(far, seasons[0]) | ~many_cycles[:, None]
    return odd & ~usual & ~recurs(departures, seasons[1:])


def _one_of_three(rows: Bools, season: int) -> Bools:
    """Those of these rows that come at their phase in three cycles running."""
    padded, width = np.pad(rows, ((0, 0), (2 * season, 2 * season))), rows.shape[1]
    cycles = np.array([padded[:, k * season : k * season + width] for k in range(5)])
    return np.asarray((cycles[:-2] & cycles[1:-1] & cycles[2:]).any(axis=0))


def _median_of_five(a: Floats, b: Floats, c: Floats, d: Floats, e: Floats) -> Floats:
    """The last, held between the middle two of the others."""
    one = np.maximum(np.minimum(a, b), np.minimum(c, d))
    other = np.minimum(np.maximum(a, b), np.maximum(c, d))
    return np.asarray(np.minimum(np.maximum(e, np.minimum(one, other)), np.maximum(one, other)))


def _lasts(rest: Floats, jump: Jump, cycles: Cycles) -> bool:
    """Whether a step shows between the long stretches around it, and from one year to the next.

    Else it is a season's, or one edge of a dip whose other edge is gradual, as around New Year.
    """
    row, year, span = jump.row, round(cycles.year), WIDE_PATIENCES * cycles.patience
    around = np.median(rest[row : row + span]) - np.median(rest[max(row - span, 0) : row])
    across = np.arange(max(row, year), min(row + year, len(rest)))
    compared = len(across) >= min(cycles.patience, len(rest) - row)
    yearly = np.median(rest[across] - rest[across - year]) if compared else jump.size
    return bool(around / jump.size >= LASTING_SHARE and yearly / jump.size >= YEARLY_SHARE)


def _bridge_shock(jump: Jump, events: Events, series: int) -> None:
    """Set the rows of a passing shock aside, in `events`."""
    rest, (row, window, _, end) = events.levels[series], jump
    before, after = rest[row - window : row].mean(), rest[end : end + window].mean()
    rest[row:end] = np.linspace(before, after, end - row + 2)[1:-1]
    events.odd[series, row:end] = True


def _level_step(jump: Jump, events: Events, series: int, patience: int) -> float:
    """Move what came before a step to the new level, in `events`. Returns how far it was moved."""
    rest, (row, window, size, _) = events.levels[series], jump
    age = len(rest) - row
    if age < 2 * patience:
        events.level_risk[series] = -size
        before = rest[row - window : row].mean()
        left = (rest[-max(round(age * part), 2) :].mean() - before for part in HOLDING_PARTS)
        # It is followed a row before the patience ends: in real sales a jump that has held for two
        # months mostly lasts, and one that is left in so short a history throws the lag networks.
        if age < max(patience - 1, 2) or min(each / size for each in left) < HOLDING:
            return 0.0
    rest[:row] += size
    events.changed[series, :row] = True
    if row >= min(2 * patience, OPENING * len(rest)):
        events.steps.append(LevelShift(series, row, size))
    return size


def _doubted_change(
    rest: Floats, known: Bools, n_cycles: Floats, seasons: tuple[int, ...], smooth: Bools
) -> tuple[Floats, Bools]:
    """The part of the change into the last row that is not believed, and whether that is clear."""
    changes, recent = np.diff(rest), slice(-RECENT_CHANGES, None)
    usual = _median_of_five(*(np.roll(rest, back, axis=1) for back in range(1, 6)))
    change, departure = changes[:, -1], rest[:, -1] - usual[:, -1]
    size = np.minimum(np.abs(change), np.abs(departure)) * (change * departure > 0)
    earlier, real = np.abs(changes[:, :-1]), known[:, 1:-1] & known[:, :-2]
    # An earlier change that fell back at once is no reason to believe this one.
    held = np.abs(np.roll(rest, -1, axis=1) - usual)[:, 1:-1] >= HOLDING * size[:, None]
    freshness = 0.5 ** (np.arange(earlier.shape[1])[::-1] / PRECEDENT_HALF_LIFE)
    n_precedents = (freshness * ((earlier >= PRECEDENT * size[:, None]) & real & held)).sum(axis=1)
    sizes, real = earlier[:, recent], real[:, recent]
    count, median = real.sum(axis=1), masked_median(sizes, real & (sizes > 0))
    noise = mean_and_variance(np.minimum(sizes, WILDEST_CHANGE * median[:, None]), real)[0]
    noise *= MEAN_TO_DEVIATION * (1 + 1 / n_cycles) * (1 + 1 / np.maximum(count, 1))
    score = size / (noise + least_scale(rest))
    share = np.interp(score, DOUBTED_SCORES, (0, 1)) * np.interp(size, DOUBTED_SIZES, (0, 1))
    share = np.maximum(share * (~smooth | (score > ONE_OFF)), score > ABSURD)
    echoed = recurs(changes, seasons[1:])[:, -1]
    echoed |= recurs(changes, seasons[:1])[:, -1] & (n_cycles < MANY_CYCLES)
    share *= (known[:, -1] & ~echoed & (count >= MIN_CHANGES)) / (1 + n_precedents**2)
    # A return from a wild row must not be undone, so it counts little further than it departs.
    doubted = share * np.clip(change, -2 * size, 2 * size)
    return doubted, (share >= 0.5) & (score > NEWEST_SHARE * ONE_OFF)
