"""A controller's fixed parts, and the plan that it makes from what its monitor knows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.committee.committee import Committee
from quorumcast.committee.figures import plain
from quorumcast.control.monitor.monitor import (
    HOLD_CHOSEN,
    JUST_FAILED,
    RETURN_RATE,
    RETURN_ROWS,
    FaultPolicy,
    PlantMonitor,
)
from quorumcast.control.monitor.observer import Observer, observer_of
from quorumcast.control.monitor.thresholds import Thresholds
from quorumcast.control.mpc.fail_safe import controls_to_hold
from quorumcast.control.mpc.levels import solve_on_levels
from quorumcast.control.mpc.posing import fault_policy, pose
from quorumcast.control.mpc.prediction import HorizonMap, Predictor
from quorumcast.control.mpc.problem import ControlProblem
from quorumcast.control.mpc.sqp import Budget
from quorumcast.control.mpc.tuning import ControllerTuning, tune
from quorumcast.control.mpc.weights import CostWeights
from quorumcast.control.options import ControllerOptions
from quorumcast.control.plant.plant import Plant, plant_of

CACHED_DESIGNS = 8  # So many are kept for each plant, as tuning takes far longer than a move.
TRIED_LEVELS = 5  # The constant levels of each control from which the solver may start.


@dataclass(frozen=True)
class ControllerDesign:
    """A tuned controller of one plant. `min_rows` is the shortest history that its model takes."""

    plant: Plant
    weights: CostWeights
    tuning: ControllerTuning
    min_rows: int

    @cached_property
    def observer(self) -> Observer:
        """The observer for the tuned window."""
        return observer_of(self.plant, self.tuning.window)

    @cached_property
    def thresholds(self) -> Thresholds:
        """The thresholds of the checks on sensors and valves."""
        return Thresholds(self.observer, self.weights.steps)

    @cached_property
    def horizon(self) -> HorizonMap:
        """The observer's map over the steps of a plan."""
        dynamics, plant = self.observer.filter.dynamics, self.plant
        return HorizonMap(dynamics, plant.controls, len(plant.noise), self.weights.steps)

    @property
    def rows(self) -> int:
        """The rows of history that a call without a state reads while the sensors work."""
        return max(self.observer.rows + self.plant.dynamics.depth, self.min_rows)

    def describe(self, policy: FaultPolicy) -> dict[str, Any]:
        """Return the options that give the same tuning, and the rows of history to send."""
        roles, weights = self.plant.roles, self.weights
        tracked = {
            name: own for name, own in zip(roles.targets, weights.weight, strict=True) if own
        }
        free = len(weights.knots)
        return {
            "weight": plain(tracked),
            "move_penalty": plain(dict(zip(roles.controls, weights.move_penalty, strict=True))),
            "offset_window": self.tuning.window,
            "horizon": weights.steps,
            "control_horizon": free if weights.knots[-1] == free - 1 else None,
            "fail_safe_after": policy.patience,
            "history_rows": self.rows,
        }

    def predictor(self, monitor: PlantMonitor, inputs: Floats) -> Predictor:
        """Make the forecast from a monitor's estimate, under the `inputs` (n_steps, n_inputs)."""
        recent, horizon = monitor.recent, self.horizon
        values = np.empty((len(recent) + horizon.steps, recent.shape[1]))
        values[: len(recent)], values[len(recent) :] = recent, recent[-1]
        values[len(recent) :, horizon.dynamics.outputs : len(monitor.sensors)] = inputs
        taps = horizon.dynamics.read(values, np.arange(len(recent), len(values)))
        return Predictor(horizon, monitor.states[0], taps, monitor.controls.copy())

    def guarded(
        self, problem: ControlProblem, monitor: PlantMonitor, policy: FaultPolicy, inputs: Floats
    ) -> tuple[ControlProblem, bool]:
        """Start the problem at the present controls, and restrict it as any faults require.

        Returns that problem, and whether it fails safe.
        """
        problem = replace(problem, last=monitor.controls.copy())
        if monitor.is_unrestricted():
            return problem, False
        watched = problem.watched.nonzero()[0].tolist()
        if failed := [target for target in watched if monitor.is_unusable(target)]:
            longest = max(failed, key=lambda target: monitor.sensors[target].blind_rows)
            self._choose_hold(problem, monitor, longest, inputs)
            safe = problem.with_fail_safe(monitor.safe[0, longest])
            return problem.within(np.array([safe, safe])), True
        if probed := [target for target in watched if monitor.is_probed(target)]:
            return problem.within(monitor.safe[[0, 0], probed[0]]), False
        left = max((monitor.fallbacks[target].returning_rows for target in watched), default=0)
        # A switched control cannot wind up, and has no small moves to make.
        smooth = ~np.isin(np.arange(len(problem.last)), list(problem.levels))
        if left:
            spans = np.ptp(self.plant.ranges[:, self.plant.controls], axis=0)
            gentle = np.where(smooth, RETURN_RATE * (RETURN_ROWS + 1 - left) * spans, np.inf)
            problem = replace(problem, max_move=np.minimum(problem.max_move, gentle))
        each = zip(monitor.valves, policy.valves, strict=True)
        bands = np.array([valve.band(spec) for valve, spec in each]).T
        return problem.within(np.where(smooth, bands, [[-np.inf], [np.inf]])), False

    def _choose_hold(
        self, problem: ControlProblem, monitor: PlantMonitor, target: int, inputs: Floats
    ) -> None:
        """Set the controls that the monitor holds for a failed `target`, once for each failure.

        A call without a state chooses anew each time. So a new plan counts only in the row of the
        failure, or the held controls would follow the setpoint.
        """
        fallback, was_read = (
            monitor.fallbacks[target],
            not np.isnan(monitor.sensors[target].believed),
        )
        if fallback.failed == HOLD_CHOSEN or not (was_read and np.isnan(problem.fail_safe).any()):
            return
        predictor, choices = (
            self.predictor(monitor, inputs),
            [monitor.safe[0, target], problem.last],
        )
        if fallback.failed == JUST_FAILED:
            guesses = self.guesses(problem, np.tile(problem.last, (problem.steps, 1)))
            tightened = problem.tightened(monitor.limit_margins())
            choices.append(solve_on_levels(tightened, predictor, guesses, Budget()).moves[-1])
        monitor.safe[0, target] = controls_to_hold(
            self.plant, problem, predictor, np.array(choices)
        )
        fallback.failed = HOLD_CHOSEN

    def guesses(self, problem: ControlProblem, warm: Floats) -> Floats:
        """List the solver's starts: `warm`, holding still, and stepping one control to a level.

        The steps get the solver off a flat stretch, such as a saturated valve or a yield's top.
        """
        count = len(problem.last) if self.plant.dynamics.layers else 0
        guesses = np.empty((2 + TRIED_LEVELS * count, *warm.shape))
        guesses[:], guesses[0] = problem.last, warm
        if count:
            low, high = self.plant.ranges[:, self.plant.controls].clip(*problem.bounds[:, 0])
            levels = low + (high - low) * (np.arange(TRIED_LEVELS) / (TRIED_LEVELS - 1))[:, None]
            for index in range(count):
                guesses[2 + index :: count, :, index] = levels[:, index, None]
        return guesses


def design(
    committee: Committee, options: ControllerOptions, purpose: str
) -> tuple[ControllerDesign, ControlProblem, FaultPolicy]:
    """Return the tuned controller, its problem and its fault policy.

    purpose: a verb such as "control", for the message if the model is refused
    """
    plant = plant_of(committee, purpose)
    problem = pose(options, plant, committee.horizon)
    asked, weight = problem.weights, problem.weights.weight
    if not weight.any():  # The loop then closes only at a limit, which it tracks.
        limited = np.sign(problem.limit_penalty)
        weight = limited * problem.cost_scale / plant.scale[: len(weight)] ** 2
        weight /= max(limited.sum(), 1)
    gaps = {index: float(np.diff(levels).max()) for index, levels in problem.levels.items()}
    key = asked.key, weight.tobytes(), options.offset_window, *gaps.items()
    if (found := plant.memory.get(key)) is None:
        tuning = tune(plant, replace(asked, weight=weight), options.offset_window, gaps)
        weights = replace(tuning.weights, weight=asked.weight)
        found = ControllerDesign(plant, weights, tuning, committee.history_spec.needed)
        if len(plant.memory) >= CACHED_DESIGNS:
            plant.memory.clear()
        plant.memory[key] = found
    return (
        found,
        replace(problem, weights=found.weights),
        fault_policy(options, problem, found.thresholds),
    )
