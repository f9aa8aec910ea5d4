"""The default tuning: the quickest loop that tolerates half or twice the plant's gain.

The move penalty sets how hard a setpoint is approached, and the observer's window how hard errors
are fed back. The lightest penalty is taken for which some window is robust, and then the shortest
such window. Whichever of the two the caller gives, the other is tuned to suit it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.control.monitor.observer import observer_of
from quorumcast.control.mpc.margins import LinearLoop, StabilityMargins
from quorumcast.control.mpc.prediction import step_responses
from quorumcast.control.mpc.weights import CostWeights
from quorumcast.control.plant.plant import Plant

# The peaks of sensitivity and of its complement. They leave a factor of 2.4 on the gain upward,
# and of 3 downward.
SENSITIVITY, COMPLEMENT = 1.7, 1.5
# A load drives an integrating plant away until it is answered, so its loop must be quicker. It may
# have these peaks, which leave factors of 2.2, and pass so many times as much noise.
INTEGRATING_PEAKS, INTEGRATING_NOISE = (1.83, 1.83), 2.0
# A sensor's noise may reach the plant's output by this share, or up to this share of the output's
# standard deviation; and it may shake a control by this share of the control's.
NOISE_PASSED, OUTPUT_NOISE, CONTROL_NOISE = 0.3, 0.01, 0.1
# Move penalties, over the cost of the error that a unit step of the control makes.
PENALTIES = 0.1 * 4.0 ** np.arange(7)
SHORTEST_WINDOW, LONGEST_WINDOW, WINDOW_RATIO = 4, 1_000, 1.3
WINDOW_HORIZONS = 4  # No window is tried beyond this many horizons, with any dead time added.
AS_GOOD = 1.05  # If no tuning is robust, the quickest within this factor of the best is taken.
NOISE_EXCESS = 0.1  # Too much noise is a nuisance and no danger, so it counts for at most this.
LARGEST_RESPONSE = 3  # No log shows a larger gain than this, in standard deviations.
RIPPLE = 0.08  # A switched control aims at a ripple of this share of the targets' deviation.
FAINT_EFFECT = 1e-4  # A control with less of the targets' variance is priced as if it had this.
# A tuning whose response overflows has this violation, and an unstable one this much more, so that
# either ranks behind any that works.
OVERFLOWED, UNSTABLE = 1e3, 1e6


@dataclass(frozen=True)
class ControllerTuning:
    """The tuned weights and observer window, with their least margins at any operating point."""

    weights: CostWeights
    window: int
    margins: StabilityMargins


def tune(
    plant: Plant, weights: CostWeights, window: int | None, gaps: dict[int, float]
) -> ControllerTuning:
    """Fill in the `window` if it is None, and the move penalties that are NaN.

    gaps: by the number of each switched control, the widest step between two of its levels
    """
    delay = plant.dynamics.depth + 2 * plant.longest_period
    longest = min(WINDOW_HORIZONS * (weights.steps + delay), LONGEST_WINDOW)
    count = int(np.log(longest / SHORTEST_WINDOW) / np.log(WINDOW_RATIO)) + 1
    windows = [window] if window else np.geomspace(SHORTEST_WINDOW, longest, count).round().tolist()
    observers = [observer_of(plant, own) for own in windows]
    loops = [LinearLoop(plant, point, observers, weights.steps) for point in plant.points]
    tried = []
    for own in _penalties(plant, weights, gaps):
        violations = np.max([_violations(loop, own) for loop in loops], axis=0)
        best = int(np.maximum(violations, max(1, AS_GOOD * violations.min())).argmin())
        tried.append((violations[best], own, best))
        if violations[best] <= 1:
            break
    least = min(own for own, _, _ in tried)
    _, weights, best = next(each for each in tried if each[0] <= max(1, AS_GOOD * least))
    loops = [replace(loop, observers=[observers[best]]) for loop in loops]
    gains, phases, delays, peaks = zip(
        *(loop.margins(loop.response(weights)) for loop in loops), strict=True
    )
    gain = max(low for low, _ in gains), min(high for _, high in gains)
    return ControllerTuning(
        weights, int(windows[best]), StabilityMargins(gain, min(phases), min(delays), max(peaks))
    )


def _penalties(plant: Plant, weights: CostWeights, gaps: dict[int, float]) -> Iterator[CostWeights]:
    """From the lightest up. An unstable plant's response is taken as far as the log went."""
    responses = [step_responses(plant, point, weights.steps) for point in plant.points]
    units = plant.scale[: len(plant.noise), None] / plant.scale[plant.controls]
    peaks = np.minimum(np.abs(responses).max(axis=1), LARGEST_RESPONSE * units)
    effect = weights.weight @ np.maximum((peaks**2).mean(axis=0), FAINT_EFFECT * units**2)
    given = weights.move_penalty.copy()
    for index, gap in gaps.items():
        if np.isnan(given[index]):
            rises = np.abs(np.diff(responses[0][..., index], axis=0, prepend=0)).max(axis=0)
            given[index] = _switching_cost(plant, weights, gap / 2 * rises) / gap**2
    weights, unset = replace(weights, move_penalty=given), np.isnan(given)
    for factor in PENALTIES[: None if unset.any() else 1]:
        yield weights.completed(factor * effect)


def _switching_cost(plant: Plant, weights: CostWeights, rates: Floats) -> float:
    """The cost of one switch at which the targets ripple by about `RIPPLE`.

    A target that ramps at a `rate` a row between ±a switches every 2a / rate rows, and has a mean
    squared error of a² / 3. The sum of both costs is least where a³ = ¾ · rate · cost.
    """
    scale = plant.scale[: len(rates)]
    moved = (rates / scale)[weights.weight > 0].max(initial=FAINT_EFFECT)
    return float(4 / 3 * RIPPLE**3 / moved * (weights.weight @ scale**2))


def _violations(loop: LinearLoop, weights: CostWeights) -> Floats:
    """Return each observer's worst ratio of a peak, or of its noise, to the limit on that."""
    plant, response = loop.plant, loop.response(weights)
    passed = np.maximum(NOISE_PASSED, OUTPUT_NOISE * plant.scale[: len(plant.noise)] / plant.noise)
    shaking = np.linalg.norm(loop.root_mean_square(response.by_noise), axis=2)
    noisy = np.maximum(
        loop.root_mean_square(response.loci).max(axis=1) / passed.min(),
        (shaking / plant.scale[plant.controls]).max(axis=1) / CONTROL_NOISE,
    )
    sensitivity, complement = INTEGRATING_PEAKS if plant.integrating else (SENSITIVITY, COMPLEMENT)
    noisy /= INTEGRATING_NOISE if plant.integrating else 1
    violations = [
        np.abs(1 - response.loci).max(axis=(1, 2)) / sensitivity,
        np.abs(response.loci).max(axis=(1, 2)) / complement,
        np.where(noisy > 1, 1 + NOISE_EXCESS - NOISE_EXCESS / np.maximum(noisy, 1), 0),
    ]
    return np.asarray(
        np.nan_to_num(np.max(violations, axis=0), nan=OVERFLOWED) + UNSTABLE * (not response.stable)
    )
