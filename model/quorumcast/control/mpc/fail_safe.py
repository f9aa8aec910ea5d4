"""The controls that are held while a target's sensor has failed, where `fail_safe` gives none.

The first choice is the last controls that were chosen on good readings. But in the middle of a
setpoint change those overdrive the plant on purpose, and held for good they would take it far past
the setpoint. So the model forecasts where each of these would lead, if it were held:

1. the last controls that were chosen on good readings
2. the present controls, which the controller has come to on the model alone
3. the last move of a plan from here, at which that plan comes to rest

The first that is about as good as the best is taken. export/c/plan.c does the same.
"""

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.control.mpc.prediction import Predictor
from quorumcast.control.mpc.problem import ControlProblem
from quorumcast.control.plant.plant import Plant

# Controls are about as good as the best if they miss by at most this many times its squared error,
# plus this share of `cost_scale`: that of missing by a twentieth of a standard deviation.
HOLD_RATIO, HOLD_SLACK = 2.0, 0.0025


def controls_to_hold(
    plant: Plant, problem: ControlProblem, predictor: Predictor, choices: Floats
) -> Floats:
    """Return the first of the `choices` (n_choices, n_controls) that is about as good as any.

    Each is judged by its forecast at the horizon's end, continued in a straight line for another
    horizon. A target that integrates is judged by that ramp alone, in its standard deviations:
    even one that leads towards the setpoint would never stop there.
    """
    held = problem.with_fail_safe(choices).clip(*problem.bounds[:, 0])
    with np.errstate(over="ignore", invalid="ignore"):
        forecasts = predictor.run(np.repeat(held[:, None], problem.steps, axis=1))[0]
        ramp = problem.steps * (forecasts[-1] - forecasts[max(problem.steps - 2, 0)])
        heading = forecasts[-1] + ramp
        excess = heading - heading.clip(*problem.limits[:, -1])
        costs = (heading - problem.setpoint[-1]) ** 2 * problem.weights.weight
        costs = (costs + excess**2 * problem.limit_penalty) / problem.cost_scale
        levels = plant.integrating
        costs[:, levels] = (ramp[:, levels] / plant.scale[levels]) ** 2
    misses = costs[:, problem.watched].sum(axis=1)
    good = misses <= HOLD_RATIO * np.fmin.reduce(misses) + HOLD_SLACK
    return np.asarray(choices[good.argmax()])
