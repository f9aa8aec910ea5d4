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
from quorumcast.forecasters.networks.state import State
from quorumcast.forecasters.networks.windows import Windows

ALIKE_CYCLES = 26  # searched for rows of the same phase with like inputs
MOST_TURNS = 6  # of the long cycle
TURN_FADING = 0.75  # the weight of a turn, relative to the next one


def same_phase(
    past: Windows, state: State, steps: Ints, input_effect: Singles, geometry: Geometry
) -> tuple[list[Singles], list[Singles]]:
    """Terms and facts from the latest rows at each step's place in the short cycle."""
    season = geometry.season
    cycles = min(ALIKE_CYCLES, geometry.window // season)
    origin, phase = np.arange(len(steps))[:, None], steps % season

    def pick(values: NDArray[Any]) -> NDArray[Any]:
        latest = values[:, -cycles * season :].reshape(len(steps), cycles, season)
        return latest.swapaxes(1, 2)[origin, phase]

    seen, plain, weights = pick(past.seen), pick(past.plain), fading(cycles, cycles / 3)[:, 0]
    noise = state.noise[..., None]
    swings = (plain - pick(state.wide)).clip(-OUTLYING * noise, OUTLYING * noise) * seen
    alike = seen / (1 + (2 * (pick(past.input_effect) - input_effect[..., None]) / noise) ** 2) ** 2
    support, count = alike @ weights, seen @ weights + np.float32(0.1)
    latest = (plain[..., -5:] - state.level[..., None]) * seen[..., -5:]
    terms = [
        latest[..., -1],
        latest[..., -2],
        median(np.where(seen[..., -5:] > 0, latest, np.nan))[..., 0],
        (swings * alike) @ weights / (support + 0.5),
    ]
    facts = [
        np.log(np.abs(swings) @ weights / count / state.noise + 0.1),
        1 - seen[..., -5:].mean(axis=2),
        support / count,
        2 * (pick(past.y) == 0).astype(np.float32) @ weights / count,
        1 - seen[..., -1],
    ]
    return terms, facts


def earlier_turns(
    past: Windows, state: State, steps: Ints, geometry: Geometry
) -> tuple[list[Singles], list[Singles]]:
    """Terms and facts from whole long cycles before each step, such as a year ago."""
    window, period = geometry.window, geometry.period
    count = min(max(int(window / period), 1), MOST_TURNS)
    turns = (steps // period + 1) + np.arange(count)[:, None, None]
    then = window - np.rint(turns * period).astype(np.int64)
    first = np.arange(len(steps))[:, None] * window
    at, start = first + (then + steps).clip(0, window - 1), first + (then - 1).clip(0)
    fade = (TURN_FADING ** np.arange(count, dtype=np.float32))[:, None, None]
    seen = past.seen.take(at) * (then + steps >= 0) * fade
    near = moving_mean(past.seen, np.ones_like(past.seen), trend_width(geometry)) > 0.2
    covered = near.take(at) * (then + steps >= 0) * fade
    trend, wide = past.trend.take(at), state.wide.take(at)
    parts = [
        (past.plain.take(at) - trend, seen),
        (trend - wide, covered),
        (wide - state.wide.take(start), covered * near.take(start) * (then > 0)),
        (wide - state.level, covered),
    ]
    terms, facts = [], []
    for values, weights in parts:
        total = weights.sum(axis=0)
        terms.append(mean := (values * weights).sum(axis=0) / total.clip(0.1))
        scatter = (np.abs(values - mean) * weights).sum(axis=0) / total.clip(0.1)
        facts += [total.clip(max=1), np.arcsinh(scatter / state.noise)]
    return terms, facts[:6]
