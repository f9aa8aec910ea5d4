"""A controller's fixed parts: its tuning, its observer and its horizon."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from quorumcast.arrays import Bools, Floats
from quorumcast.committee.committee import Committee
from quorumcast.committee.figures import plain
from quorumcast.control.mpc.observer import Observer, observer_of
from quorumcast.control.mpc.prediction import Horizon
from quorumcast.control.mpc.problem import Problem, Weights, count_steps, pose
from quorumcast.control.mpc.sensors import BLIND_ROWS, Sensors
from quorumcast.control.mpc.tuning import Tuning, tune
from quorumcast.control.options import ControllerOptions
from quorumcast.control.plant.plant import Plant, plant_of

REMEMBERED = 8  # designs for each plant, as tuning one takes far longer than a move
TRIED_LEVELS = 5  # of each control, as starting points


class Estimate(NamedTuple):
    """The state after a history. For each target: whether its sensor is `frozen` now, whether a
    `spike` was just ignored, and whether it is `blind`, without any row to believe."""

    state: Floats
    frozen: Bools
    spike: Bools
    blind: Bools


@dataclass(frozen=True)
class Design:
    plant: Plant
    weights: Weights
    tuning: Tuning

    @cached_property
    def observer(self) -> Observer:
        return observer_of(self.plant, self.tuning.window)

    @cached_property
    def horizon(self) -> Horizon:
        dynamics, plant = self.observer.filter.dynamics, self.plant
        return Horizon(dynamics, plant.controls, len(plant.noise), self.weights.steps)

    @property
    def rows(self) -> int:
        """Of history, that it reads while the sensors work."""
        return self.observer.rows + self.plant.dynamics.depth

    @cached_property
    def sensors(self) -> Sensors:
        return Sensors(self.plant, self.rows + BLIND_ROWS)

    def describe(self) -> dict[str, Any]:
        """The options that `control` would take for the same tuning, and the rows to send it."""
        roles, weights = self.plant.roles, self.weights
        tracked = {
            name: own for name, own in zip(roles.targets, weights.weight, strict=True) if own
        }
        return {
            "weight": plain(tracked),
            "move_penalty": plain(dict(zip(roles.controls, weights.move_penalty, strict=True))),
            "offset_window": self.tuning.window,
            "horizon": weights.steps,
            "control_horizon": weights.free,
            "history_rows": self.rows,
        }

    def estimate(self, values: Floats) -> Estimate:
        """values: up to `sensors.rows` rows, with NaN only in the outputs."""
        dynamics, targets = self.observer.filter.dynamics, len(self.plant.noise)
        screened, measured = self.sensors.screen(values), values[:, : dynamics.outputs].copy()
        measured[:, :targets][screened.spikes | screened.frozen] = np.nan
        good = ~np.isnan(measured[dynamics.depth :, :targets])
        end = len(values) - int(good[::-1].argmax(axis=0).max())
        first = max(end - self.observer.rows, dynamics.depth)
        taps = dynamics.read(values, np.arange(first, len(values)))
        usual = self.plant.points[0].levels[: dynamics.outputs]
        belief = self.observer.begin(taps, measured[first:], usual)
        belief, trail = self.observer.filter.follow(belief, taps, measured[first:])

        misses = np.abs(values[-1, :targets] - trail[-1, dynamics.states :][:targets])
        newest = len(values) - 1 - (~np.isnan(values[::-1, :targets])).argmax(axis=0)
        frozen = screened.frozen[newest, np.arange(targets)]
        spike = screened.spikes[-1] & (misses > self.sensors.gates)
        return Estimate(belief.state, frozen, spike, np.count_nonzero(good, axis=0) == 0)

    def guesses(self, problem: Problem, warm: Floats) -> Floats:
        """To hold still, the `warm` start, and to step one control to another level.

        The steps get the solver off a flat stretch, such as a saturated valve or a yield's top.
        """
        count = len(problem.last) if self.plant.dynamics.layers else 0
        guesses = np.empty((2 + TRIED_LEVELS * count, *warm.shape))
        guesses[:], guesses[1] = problem.last, warm
        for index in range(count):
            guesses[2 + index :: count, :, index] = self.levels(problem)[:, index, None]
        return guesses

    def levels(self, problem: Problem) -> Floats:
        """(TRIED_LEVELS, n_controls), across what is both trained and allowed."""
        low, high = self.plant.ranges[:, self.plant.controls].clip(*problem.bounds)
        return np.asarray(
            low + (high - low) * (np.arange(TRIED_LEVELS) / (TRIED_LEVELS - 1))[:, None]
        )


def design(
    committee: Committee, options: ControllerOptions, purpose: str
) -> tuple[Design, Problem]:
    """The tuned controller, and its problem. `purpose` is a verb, for a refusal."""
    plant = plant_of(committee, purpose)
    problem = pose(options, plant, count_steps(options, committee))
    asked = problem.weights
    # Without a setpoint, the loop closes only at a limit, which it then tracks.
    weight = asked.weight if asked.weight.any() else np.sign(problem.limit_penalty)
    key = asked.key, weight.tobytes(), options.offset_window
    if (found := plant.memory.get(key)) is None:
        tuning = tune(plant, replace(asked, weight=weight), options.offset_window)
        found = Design(plant, replace(tuning.weights, weight=asked.weight), tuning)
        if len(plant.memory) >= REMEMBERED:
            plant.memory.clear()
        plant.memory[key] = found
    return found, replace(problem, weights=found.weights)
