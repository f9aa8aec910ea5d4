"""Taking one-offs, passing shocks and lasting steps out of a history."""

from typing import NamedTuple

import numpy as np

from quorumcast.arrays import Bools, Floats, Ints, masked_median, mean_and_variance
from quorumcast.committee.cleaning.jumps import MEDIAN_TO_DEVIATION, Jump, find_jumps
from quorumcast.committee.cleaning.usual import (
    MEAN_TO_DEVIATION,
    NEARBY,
    RECURS,
    bridged,
    change_scale,
    least_scale,
    recurs,
    usual_pattern,
)

ONE_OFF = 4.5  # standard deviations of a change, from which a row is a one-off
# Among the newest rows, which weigh most in a forecast, this share of that is enough.
NEWEST_ROWS, NEWEST_SHARE = 4, 0.65
FEWEST_ROWS, MANY_CYCLES = 6, 4
# Nothing follows the last row to show what it is. It is doubted by degrees, as its change goes from
# the first to the second of these: in standard deviations, and as a logarithm (a quarter more, to
# two thirds more). Small changes mostly last, however unusual, unless they are absurdly so.
DOUBTED_SCORES, DOUBTED_SIZES, ABSURD = (1.2, 2.4), (0.2, 0.5), 12.0
RECENT_CHANGES, FEWEST_CHANGES, WILDEST_CHANGE = 30, 4, 4  # set that deviation; the last in medians


class Events(NamedTuple):
    """
    levels: (n_series, n_rows), without one-offs and shocks, and with steps made up for
    odd: (n_series, n_rows), the rows that were set aside
    step: (n_series,), the first row after the newest lasting step, or 0
    doubt: (n_series,), how far the level ahead is off if the last rows were misread
    """

    levels: Floats
    odd: Bools
    step: Ints
    doubt: Floats

    @classmethod
    def none(cls, levels: Floats) -> "Events":
        odd = np.zeros(levels.shape, dtype=bool)
        return cls(levels, odd, np.zeros(len(odd), np.int64), np.zeros(len(odd)))


def find_events(
    levels: Floats, known: Bools, seasons: tuple[int, ...], patience: int, smooth: Bools, year: int
) -> Events:
    """`levels` (n_series, n_rows) count where they are `known`, and are bridged elsewhere.

    patience: the rows that a new level must hold, to be taken as lasting
    smooth: (n_series,), whether changes tend to go on. Then only a single wild one counts: a
        steep stretch is the series' own way.
    year: its rows, or 0. A step that was also taken a year before is the calendar's.
    """
    if levels.shape[1] < FEWEST_ROWS:
        return Events.none(bridged(levels, known))
    pattern, cycles = usual_pattern(levels, known, seasons[0] if seasons else 1)
    events = Events.none(bridged(levels - pattern, known))
    rest, odd = events.levels, events.odd
    noise = change_scale(rest, known, cycles)
    odd[:] = _one_offs(rest, noise, seasons) & known
    if odd.any():
        rest[:] = bridged(rest, known & ~odd)
    given = rest.copy()
    for series, jump in find_jumps(rest, known, noise, seasons, patience, smooth):
        if jump.end or not _taken_before(given[series], jump, year, patience):
            _take_out(jump, events, series, patience)
    if len(some := _ends_oddly(rest, noise[:, -1], smooth).nonzero()[0]):
        doubted = _doubted_change(rest[some], (known & ~odd)[some], cycles[some], seasons)
        some, doubted = some[doubted != 0], doubted[doubted != 0]
        rest[some, -1] -= doubted
        odd[some, -1], events.doubt[some] = True, doubted
    return events._replace(levels=rest + pattern)


def _one_offs(rest: Floats, noise: Floats, seasons: tuple[int, ...]) -> Bools:
    """Rows far from the median of five, which finds one or two in a row.

    The last but one may be the end of a shock, so it must be far from both of its neighbours.
    """
    mirrored = np.concatenate([rest[:, 2:0:-1], rest], axis=1)
    around = (mirrored[:, first : first + rest.shape[1] - 2] for first in range(5))
    departures, limits = np.zeros(rest.shape), ONE_OFF * noise
    departures[:, :-2] = rest[:, :-2] - _median_of_five(*around)
    departures[:, -2] = rest[:, -2] - np.sort(rest[:, -3:], axis=1)[:, 1]
    limits[:, -NEWEST_ROWS:] *= NEWEST_SHARE
    odd = np.abs(departures) > limits
    if not odd.any():
        return odd
    departures[:, -1] = rest[:, -1] - np.median(rest[:, -5:], axis=1)
    return odd & ~recurs(departures, seasons)


def _median_of_five(a: Floats, b: Floats, c: Floats, d: Floats, e: Floats) -> Floats:
    """The last, held between the middle two of the others."""
    one = np.maximum(np.minimum(a, b), np.minimum(c, d))
    other = np.minimum(np.maximum(a, b), np.maximum(c, d))
    return np.asarray(np.minimum(np.maximum(e, np.minimum(one, other)), np.maximum(one, other)))


def _taken_before(rest: Floats, jump: Jump, year: int, patience: int) -> bool:
    row, window = jump.row - year, min(len(rest) - jump.row, 2 * patience)
    if not year or row < window:
        return False
    return bool((rest[row : row + window] - rest[row - window : row]).mean() / jump.size > RECURS)


def _take_out(jump: Jump, events: Events, series: int, patience: int) -> None:
    """Bridge a shock, or move what came before a step to the new level. Changes `events`."""
    rest, (row, window, size, end) = events.levels[series], jump
    if end:
        before, after = rest[row - window : row].mean(), rest[end : end + window].mean()
        rest[row:end] = np.linspace(before, after, end - row + 2)[1:-1]
        events.odd[series, row:end] = True
        return
    if len(rest) - row >= patience:
        rest[:row] += size
        events.step[series] = row
    if len(rest) - row < 2 * patience:
        events.doubt[series] = -size


def _ends_oddly(rest: Floats, noise: Floats, smooth: Bools) -> Bools:
    """Whether the last change is worth a closer look. A launch's growth inflates `noise`."""
    newest = rest[:, -NEARBY - 1 :]
    sizes = np.abs(newest[:, 1:] - newest[:, :-1])
    lately = MEDIAN_TO_DEVIATION * np.sort(sizes, axis=1)[:, sizes.shape[1] // 2]
    least = np.where(smooth, ONE_OFF * lately, DOUBTED_SIZES[0])
    return np.asarray(sizes[:, -1] > np.minimum(least, ONE_OFF * noise))


def _doubted_change(rest: Floats, known: Bools, cycles: Floats, seasons: tuple[int, ...]) -> Floats:
    """(n_series,): the part of the change into the last row that is not believed."""
    changes, recent = np.diff(rest), slice(-RECENT_CHANGES - 1, -1)
    change, departure = changes[:, -1], rest[:, -1] - np.sort(rest[:, -4:-1], axis=1)[:, 1]
    size = np.minimum(np.abs(change), np.abs(departure)) * (change * departure > 0)
    sizes, real = np.abs(changes[:, recent]), (known[:, 1:] & known[:, :-1])[:, recent]
    count, median = real.sum(axis=1), masked_median(sizes, real & (sizes > 0))
    noise = mean_and_variance(np.minimum(sizes, WILDEST_CHANGE * median[:, None]), real)[0]
    noise *= MEAN_TO_DEVIATION * (1 + 1 / cycles) * (1 + 1 / np.maximum(count, 1))
    score = size / (noise + least_scale(rest))
    share = np.interp(score, DOUBTED_SCORES, (0, 1)) * np.interp(size, DOUBTED_SIZES, (0, 1))
    # With many cycles, what recurs is in the usual pattern, and one like change is chance.
    echoed = (recurs(changes, seasons[:1]) & (cycles < MANY_CYCLES)[:, None]) | recurs(
        changes, seasons[1:]
    )
    judged = known[:, -1] & ~echoed[:, -1] & (count >= FEWEST_CHANGES)
    # A return from a wild row must not be undone, so it counts little further than it departs.
    doubted = np.clip(change, -2 * size, 2 * size)
    return np.asarray(np.maximum(share, score > ABSURD) * judged * doubted)
