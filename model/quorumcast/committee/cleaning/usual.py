"""What is usual in a history, measured so that a few wild rows do not move it."""

import numpy as np
from scipy import special

from quorumcast.basics.arrays import TINY, Bools, Floats, masked_median, middle_two
from quorumcast.committee.batch import by_cycle, pick

MEAN_TO_DEVIATION = 1.25  # a normal variable's standard deviation over its mean absolute value
RECURS = 0.4  # of a departure: as much a season earlier or later makes it a peak that recurs
SMALL_SAMPLE = 6  # a scale is raised by this share, over the independent values that set it
NEARBY = 12  # rows on either side that show a rough stretch
WILDEST = 3  # scales, beyond which a change makes it no rougher
SPANS = 8  # in a history, so that a step or two lie in few of them
STRAY_ZEROS = 3  # Among more zeros than this, the others count as noise.
ROUNDING = 1e-9  # of the largest level: the least scale


def bridged(values: Floats, known: Bools) -> Floats:
    """The values, straight between the `known` ones and level beyond the first and the last."""
    if known.all():
        return values
    if (known[:, 1:] >= known[:, :-1]).all():
        return np.where(known, values, pick(values, known.argmax(axis=1))[:, None])
    rows = np.arange(values.shape[1])
    before = np.maximum.accumulate(np.where(known, rows, -1), axis=1)
    after = np.minimum.accumulate(np.where(known, rows, len(rows))[:, ::-1], axis=1)[:, ::-1]
    before, after = np.where(before < 0, after, before), np.where(after == len(rows), before, after)
    low, high = (pick(values, np.clip(side, 0, rows[-1])) for side in (before, after))
    return np.asarray(low + (high - low) * (rows - before) / np.maximum(after - before, 1))


def usual_pattern(levels: Floats, known: Bools, season: int) -> tuple[Floats, Floats]:
    """A drift and a season: the usual change into each phase, summed up. And the cycles seen.

    Of two middle changes the smaller counts, so that one wild cycle of two cannot set it.
    """
    rows = np.arange(levels.shape[1])
    latest = pick(levels, np.maximum.accumulate(known * rows, axis=1))
    real = known[:, 1:] & np.logical_or.accumulate(known, axis=1)[:, :-1]
    real[:, -1] &= len(rows) <= 2 * season  # The last row is not yet known to be true.
    changes = by_cycle(latest[:, 1:] - latest[:, :-1], season).mT
    low, high = middle_two(changes, by_cycle(real, season).mT > 0)
    usual = np.minimum(np.maximum(low, 0), high)
    cycles = np.maximum(real.sum(axis=1) / season, 1)
    pattern = usual[:, (rows - len(rows)) % season].cumsum(axis=1)
    # The errors of those medians add up to a drift, which changes over a longer span show.
    if span := len(rows) // (SPANS * season) * season:
        rest, both = levels - pattern, known[:, span:] & known[:, :-span]
        pattern += rows * masked_median(rest[:, span:] - rest[:, :-span], both)[:, None] / span
    return pattern, cycles


def change_scale(rest: Floats, known: Bools, cycles: Floats) -> Floats:
    """The standard deviation of the change into each row: the whole history's, or more nearby.

    The former is read from a high quantile, so that series which often rest are not thought calm.
    """
    sizes, real = np.zeros(rest.shape), np.zeros_like(known)
    sizes[:, 1:], real[:, 1:] = np.abs(rest[:, 1:] - rest[:, :-1]), known[:, 1:] & known[:, :-1]
    count = np.maximum(real.sum(axis=1), 1)
    spared = np.minimum(np.maximum(count // 10, 3), count // 2)
    scale = pick(np.sort(sizes * real, axis=1), rest.shape[1] - 1 - spared)
    scale /= special.ndtri(1 - (spared + 0.5) / (2 * count + 1))
    scale *= (1 + 1 / cycles) * (1 + SMALL_SAMPLE / count)
    scale = np.maximum(scale, least_scale(rest))[:, None]
    sums = np.where(real, MEAN_TO_DEVIATION * np.minimum(sizes, WILDEST * scale), scale).cumsum(1)
    rows = np.arange(rest.shape[1])
    first, last = np.maximum(rows - NEARBY - 1, 0), np.minimum(rows + NEARBY, rows[-1])
    return np.asarray(np.maximum(scale, (sums[:, last] - sums[:, first]) / (last - first)))


def stray_zeros(target: Floats, known: Bools) -> Bools:
    """The first few zeros of each series. They may be stock-outs, and must not pass for noise."""
    zeros = (target == 0) & known
    return np.asarray(zeros & (zeros.cumsum(axis=1) <= STRAY_ZEROS))


def least_scale(rest: Floats) -> Floats:
    """The size below which a departure is only rounding, for each series."""
    return np.asarray(ROUNDING * np.abs(rest).max(axis=1) + TINY)


def recurs(departures: Floats, seasons: tuple[int, ...]) -> Bools:
    """Whether each row's departure is matched a season earlier or later."""
    matched = np.zeros(departures.shape, dtype=bool)
    for season in seasons:
        later, earlier = departures[..., season:], departures[..., :-season]
        both = later * earlier
        matched[..., season:] |= both > RECURS * later * later
        matched[..., :-season] |= both > RECURS * earlier * earlier
    return matched
