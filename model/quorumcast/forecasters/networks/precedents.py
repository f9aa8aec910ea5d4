"""What earlier cycles say about each step ahead. Arrays are (n_origins, n_steps)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from quorumcast.basics.arrays import Ints
from quorumcast.forecasters.networks.averages import (
    OUTLYING,
    fading,
    median,
    moving_mean,
    trend_width,
)
from quorumcast.forecasters.networks.geometry import Geometry, Singles
from quorumcast.forecasters.networks.summary import Summary
from quorumcast.forecasters.networks.windows import Decomposition

ALIKE_CYCLES = 26  # So many short cycles are searched for rows of the same phase with like inputs.
NEWEST_CYCLES = 5  # The median of a phase is taken over so many of them.
PRIOR_SUPPORT = 0.5  # The mean of the like rows is drawn to zero as if by so many.
MOST_CYCLES = 6  # At most so many long cycles are looked up.
CYCLE_FADING = 0.75  # The weight of a long cycle, relative to the next one.
COVERED = 0.2  # A trend is known where this share of the rows around it were seen.
LEAST_WEIGHT = 0.1  # A mean of rows with less weight than this shrinks to zero.
SIZE_OFFSET = 0.1  # It is added to a ratio of sizes before the logarithm is taken.


def same_phase(
    past: Decomposition, summary: Summary, steps: Ints, input_effect: Singles, geometry: Geometry
) -> tuple[list[Singles], list[Singles]]:
    """Terms and facts from the latest rows at each step's place in the short cycle."""
    season = geometry.season
    cycles = min(ALIKE_CYCLES, geometry.window // season)
    origin, phase = np.arange(len(steps))[:, None], steps % season

    def pick(values: NDArray[Any]) -> NDArray[Any]:
        latest = values[:, -cycles * season :].reshape(len(steps), cycles, season)
        return latest.swapaxes(1, 2)[origin, phase]

    seen, plain, weights = pick(past.seen), pick(past.plain), fading(cycles, cycles / 3)[:, 0]
    noise = summary.noise[..., None]
    swings = (plain - pick(summary.slow_trend)).clip(-OUTLYING * noise, OUTLYING * noise) * seen
    alike = seen / (1 + (2 * (pick(past.input_effect) - input_effect[..., None]) / noise) ** 2) ** 2
    support, count = alike @ weights, seen @ weights + np.float32(LEAST_WEIGHT)
    newest = seen[..., -NEWEST_CYCLES:]
    latest = (plain[..., -NEWEST_CYCLES:] - summary.level[..., None]) * newest
    terms = [
        latest[..., -1],
        latest[..., -2],
        median(np.where(newest > 0, latest, np.nan))[..., 0],
        (swings * alike) @ weights / (support + PRIOR_SUPPORT),
    ]
    facts = [
        np.log(np.abs(swings) @ weights / count / summary.noise + SIZE_OFFSET),
        1 - newest.mean(axis=2),
        support / count,
        2 * (pick(past.y) == 0).astype(np.float32) @ weights / count,
        1 - seen[..., -1],
    ]
    return terms, facts


def long_cycles(
    past: Decomposition, summary: Summary, steps: Ints, geometry: Geometry
) -> tuple[list[Singles], list[Singles]]:
    """Terms and facts from whole long cycles before each step, such as a year ago."""
    window, period = geometry.window, geometry.period
    count = min(max(int(window / period), 1), MOST_CYCLES)
    cycles = (steps // period + 1) + np.arange(count)[:, None, None]
    then = window - np.rint(cycles * period).astype(np.int64)
    first = np.arange(len(steps))[:, None] * window
    at, start = first + (then + steps).clip(0, window - 1), first + (then - 1).clip(0)
    fade = (CYCLE_FADING ** np.arange(count, dtype=np.float32))[:, None, None]
    seen = past.seen.take(at) * (then + steps >= 0) * fade
    near = moving_mean(past.seen, np.ones_like(past.seen), trend_width(geometry)) > COVERED
    covered = near.take(at) * (then + steps >= 0) * fade
    trend, slow_trend = past.trend.take(at), summary.slow_trend.take(at)
    parts = [
        (past.plain.take(at) - trend, seen),
        (trend - slow_trend, covered),
        (slow_trend - summary.slow_trend.take(start), covered * near.take(start) * (then > 0)),
        (slow_trend - summary.level, covered),
    ]
    terms, facts = [], []
    for values, weights in parts:
        total = weights.sum(axis=0)
        terms.append(mean := (values * weights).sum(axis=0) / total.clip(LEAST_WEIGHT))
        scatter = (np.abs(values - mean) * weights).sum(axis=0) / total.clip(LEAST_WEIGHT)
        facts += [total.clip(max=1), np.arcsinh(scatter / summary.noise)]
    return terms, facts[:-2]  # Those of the last part repeat the second's.
