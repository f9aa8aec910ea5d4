"""Jumps of the level: a passing shock if it returns, and else a lasting step."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints, masked_median
from quorumcast.committee.cleaning.lifecycle import Cycles
from quorumcast.committee.cleaning.usual import SMALL_SAMPLE, recurs

JUMP = 5.0  # The level has jumped if a contrast lies so many standard deviations out.
# What also happens in most of so many parts of a history is common. A jump is half as large again.
PARTS, BEYOND_COMMON = 5, 1.5
# A shock or a step is so many standard deviations of how far the level wanders in as long a time.
BEYOND_WANDERING = 3.5
RAMP = 0.4  # With this share of a step in the stretches beside it, it is part of a slope.
WINDOWS, ROWS_PER_WINDOW = (1, 3, 9, 27), 10  # rows on either side, whose means are contrasted
MEDIAN_TO_DEVIATION = 1.4826  # a normal variable's deviation over its median absolute value
RETURNED = 0.4  # of a jump: a shock is over when less than this is left
USUAL_WINDOWS = 5  # The median of so many windows before a jump is the level that it must leave.
SHOCK_PATIENCES, SHOCK_SHARE = 4, 0.25  # the longest shock: in patiences, or of the history
SETTLED_PATIENCES = 2  # after which the last row alone, which may be false, shows no return
MAX_JUMPS = 6  # No more are looked for in one history.


class Jump(NamedTuple):
    """A sudden move of the level.

    It moves by `size` into `row`, as seen in `window` rows on either side.
    end: the first row after a passing shock, or 0 if the level stays
    """

    row: int
    window: int
    size: float
    end: int


def find_jumps(
    rest: Floats,
    known: Bools,
    noise: Floats,
    seasons: tuple[int, ...],
    cycles: Cycles,
    smooth: Bools,
) -> Iterator[tuple[int, Jump]]:
    """Each series' jumps in turn, the oldest first. The caller takes each out of `rest`."""
    width, rows, patience = rest.shape[1], np.arange(rest.shape[1]), cycles.patience
    windows = np.array([[w] for w in WINDOWS if w == 1 or w * ROWS_PER_WINDOW <= width])
    # The last row is not yet known to be true, so it must not pass for a step of several rows.
    whole = (rows + windows < width) & (rows - windows >= known.argmax(axis=1)[:, None, None])
    whole[smooth, 1:] = False
    contrasts = _contrasts(rest, windows)
    least = noise[:, None] / np.sqrt(windows)
    if not (whole & (np.abs(contrasts) > JUMP * least)).any():
        return
    typical = MEDIAN_TO_DEVIATION * masked_median(np.abs(contrasts), whole & known[:, None])
    independent = np.maximum(known.sum(axis=1, keepdims=True), 1) / windows.T
    typical *= (1 + SMALL_SAMPLE / independent) * (windows.T > 1)
    deviations = np.maximum(typical[:, :, None], least)
    limits = np.where(whole, JUMP * deviations, np.inf)
    yearly = recurs(contrasts, (round(cycles.year),) * (cycles.year > 1))  # That is a season.
    limits *= _how_common(np.abs(contrasts) / limits * ~yearly, known)[:, None, None]
    longest = max(SHOCK_PATIENCES * patience, int(SHOCK_SHARE * width))
    for series in np.flatnonzero((np.abs(contrasts) > limits).any(axis=(1, 2))).tolist():
        done, own_limits = 0, np.where(recurs(contrasts[series], seasons), np.inf, limits[series])
        for _ in range(MAX_JUMPS):
            if (jump := _next_jump(rest[series], windows, own_limits, done, longest)) is None:
                break
            if jump.end == width - 1 and jump.end - jump.row > SETTLED_PATIENCES * patience:
                jump = jump._replace(end=0)
            lasts = jump.end - jump.row if jump.end else min(patience, width - jump.row)
            own = rest[series]
            if not (_is_return(own, jump) or _is_wandering(own, known[series], jump, lasts)):
                yield series, jump
                done = jump.end
            done = max(done, jump.row + (1 if jump.end else jump.window))


def _how_common(scores: Floats, known: Bools) -> Floats:
    """(n_series,): by how much the limits rise, where such scores are common in a history."""
    if known.shape[1] < PARTS * ROWS_PER_WINDOW:
        return np.ones(len(known))
    part = np.maximum(known.cumsum(axis=1) - 1, 0) * PARTS // known.sum(axis=1).clip(1)[:, None]
    highest = scores.max(axis=1)
    peaks = np.stack([(highest * (part == each)).max(axis=1) for each in range(PARTS)], axis=1)
    return np.asarray(np.maximum(BEYOND_COMMON * np.median(peaks, axis=1), 1))


def _is_return(rest: Floats, jump: Jump) -> bool:
    """Whether the level only comes back from a short departure that was left in the history."""
    earlier = rest[max(jump.row - USUAL_WINDOWS * jump.window, 0) : jump.row]
    after = rest[jump.row : jump.row + jump.window].mean()
    return bool((after - np.median(earlier)) / jump.size < RETURNED)


def _is_wandering(rest: Floats, known: Bools, jump: Jump, lasts: int) -> bool:
    """Whether the level often moves about as far in the rows that the jump `lasts`.

    Nor is a step any if the level moved much the same way just before it, and just after.
    """
    means = np.convolve(rest, np.ones(jump.window) / jump.window, "valid")
    around = means.take(jump.row + jump.window * np.arange(-2, 3), mode="clip")
    if not jump.end and (np.diff(around)[[0, 2, 3]] / jump.size > RAMP).sum() > 1:
        return True
    lag = min(max(lasts, jump.window), len(means) // 4)
    real = known[lag : len(means)] & known[: len(means) - lag]
    if not lag or not real.any():
        return False
    deviation = MEDIAN_TO_DEVIATION * np.median(np.abs(means[lag:] - means[:-lag])[real])
    return bool(abs(jump.size) < BEYOND_WANDERING * deviation)


def _contrasts(rest: Floats, windows: Ints) -> Floats:
    """(…, n_windows, n_rows): the mean of so many rows from each on, less that of those before."""
    width = rest.shape[-1]
    sums, rows = np.zeros((*rest.shape[:-1], width + 1)), np.arange(width)
    np.cumsum(rest - rest[..., -1:], axis=-1, out=sums[..., 1:])
    ahead, behind = np.minimum(rows + windows, width), np.maximum(rows - windows, 0)
    return np.asarray(
        (sums.take(ahead, -1) + sums.take(behind, -1) - 2 * sums[..., None, :-1]) / windows
    )


def _next_jump(rest: Floats, windows: Ints, limits: Floats, done: int, longest: int) -> Jump | None:
    """A wide window sees a jump early, so it is placed where its score peaks."""
    contrasts = _contrasts(rest, windows)
    scores = contrasts / limits
    showing = np.flatnonzero((np.abs(scores[:, done:]) > 1).any(axis=0))
    if not len(showing):
        return None
    near = done + int(showing[0])
    widest = int(np.flatnonzero(np.abs(scores[:, near]) > 1)[-1])
    signed = scores[:, near : near + WINDOWS[widest] + 1] * np.sign(scores[widest, near])
    best, offset = np.unravel_index(signed.argmax(), signed.shape)
    row, window = near + int(offset), WINDOWS[best]
    size = float(contrasts[best, row])
    left = (rest[row:] - rest[row - window : row].mean()) / size
    length = _shock_length(left, window, float(signed.max()), longest)
    return Jump(row, window, size, min(row + length, len(rest) - 1) if length else 0)


def _shock_length(left: Floats, window: int, score: float, longest: int) -> int:
    """The rows until the level is back, or 0. left: the share of the jump that each still shows."""
    sums, counts = (
        np.convolve(each, np.ones(window))[window - 1 :] for each in (left, 1 + 0 * left)
    )
    # The last means rest on fewer rows, and must show the return more clearly.
    unsure = np.maximum(1 - score * np.sqrt(counts / window), 0) * (counts < window)
    means = sums / counts + (1 - RETURNED) * unsure
    means[means < -1] = 1  # as far out on the other side is no return
    (back,) = (means[: longest + 1] < RETURNED).nonzero()
    if not len(back):
        return 0
    (fully,) = (means[: 2 * back[0] + 1] < min(RETURNED, 0.5 / score)).nonzero()
    return int((fully if len(fully) else back)[0]) + round(RETURNED * (int(counts[back[0]]) - 1))
