"""A check on a very slow pole or an integrator: the log may only hold a load that drifts.

Prediction errors hardly weigh the lowest frequencies once the noise drifts. So a slow load can
pass for a slow answer to the drivers, with a gain that is far too large. If a model that settles
predicts and simulates the log about as well, the slow one is not proved, and the other is taken.

Only a log without feedback is checked, since only there does a free run judge a model fairly.
"""

from dataclasses import replace

import numpy as np

from quorumcast.basics.arrays import Bools
from quorumcast.fitting.candidates.state_space.long_arx import OutputLog
from quorumcast.fitting.candidates.state_space.polynomials import radius, regress, stabilised
from quorumcast.fitting.candidates.state_space.transfer import Transfer, free_run_errors, refine

# A time constant of over so many horizons must be proved, against a model with half of that.
SLOW_HORIZONS = 5.0
DRIFTING_POLE = 0.9  # Noise with a slower pole than this may be a load that drifts.
LARGER_GAIN = 1.3  # A slow pole matters only if it makes the gain this many times as large.
# The slow model is proved if the other has this many times its variance of prediction errors, or
# this many times its mean squared error in a free run.
PREDICTION_PROOF, FREE_RUN_PROOF = 1.03, 1.3
# A fit to the free run is taken if its held-out squared error is under this share of the other's.
SIMULATION_GAIN, PARTS, PART_ITERATIONS = 0.8, 3, 5
# A driver was under feedback if the output's past explains this share of its new movement.
FEEDBACK_SHARE = 0.05


def settling_model(
    log: OutputLog, chosen: Transfer, stable: Transfer, skipped: int, horizon: int
) -> Transfer:
    """Return the `chosen` model, or a quicker one if the log does not prove it to be so slow.

    stable: the best model that is stable
    """
    doubtful = float(np.exp(-1 / (SLOW_HORIZONS * horizon)))
    is_slow, slowest = chosen.integrating or radius(chosen.poles) > doubtful, doubtful**2
    drifts = radius(stable.noise_poles) > DRIFTING_POLE
    if not (is_slow and drifts) or _may_be_under_feedback(log):
        return chosen
    start = replace(stable, poles=stabilised(stable.poles, slowest), slowest=slowest)
    quick = refine(log, start, skipped, log.seen)
    if not chosen.integrating and _gain(chosen) < LARGER_GAIN * _gain(quick):
        return chosen
    errors = [np.var(free_run_errors(log, own)[log.seen]) for own in (quick, chosen)]
    if (
        quick.variance > PREDICTION_PROOF * chosen.variance
        or errors[0] > FREE_RUN_PROOF * errors[1]
    ):
        return chosen
    simulating = refine(log, replace(quick, simulates=True), skipped, log.seen)
    held_out = [_held_out_error(log, own, skipped) for own in (simulating, quick)]
    return simulating if held_out[0] < SIMULATION_GAIN * held_out[1] else quick


def _gain(model: Transfer) -> float:
    """The size of the static gains of all drivers together."""
    return float(np.linalg.norm(model.numerators.sum(axis=1)) / model.poles.sum())


def _held_out_error(log: OutputLog, model: Transfer, skipped: int) -> float:
    """The mean squared error of the free run on each part of the log, when fitted to the others."""
    parts, squares = np.arange(len(log.age)) * PARTS // len(log.age), []
    for part in range(PARTS):
        taught: Bools = log.seen & (parts != part)
        errors = free_run_errors(log, refine(log, model, skipped, taught, PART_ITERATIONS))
        squares.append((errors[log.seen & ~taught] - errors[taught].mean()) ** 2)
    return float(np.concatenate(squares).mean())


def _may_be_under_feedback(log: OutputLog) -> bool:
    """Whether a driver may answer the output: it never rests, or the output's past foretells it.

    The output of a driver's own row is left out, as it may already show that driver's effect.
    """
    rows = log.rows(1)
    if any(2 * len(np.unique(driver)) > len(driver) for driver in log.drivers):
        return True
    own = np.vstack([*map(log.past, log.drivers), np.ones(len(log.age))])[:, rows]
    both = np.vstack([own, log.past(log.output[log.earlier(1)])[:, rows]])
    drivers = log.drivers[:, rows]
    without, beside = (np.var(drivers - regress(by, drivers) @ by, axis=1) for by in (own, both))
    return bool((beside < (1 - FEEDBACK_SHARE - len(both) / len(rows)) * without).any())
