"""A controller in closed loop on a simulated plant, which may be wrong or have a failing sensor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.committee.members.state_space.dynamics import Dynamics, stacked
from quorumcast.control.monitor.monitor import FaultPolicy, PlantMonitor
from quorumcast.control.mpc.design import ControllerDesign
from quorumcast.control.mpc.levels import solve_on_levels
from quorumcast.control.mpc.problem import ControlProblem
from quorumcast.control.mpc.sqp import Budget
from quorumcast.control.plant.equilibrium import Equilibrium

# A trial makes at most about this many plans in one horizon. The rows between follow the last plan.
MAX_PLANS = 30
BUDGET = Budget(iterations=2)  # A plan needs no more, as it starts from the one before.


class SensorFault(NamedTuple):
    """A simulated fault, in which a target's sensor gives one `reading` during some `rows`.

    The reading is NaN for a sensor that is lost.
    """

    target: int
    rows: range
    reading: float


class Case(NamedTuple):
    """One case of a trial: a simulated plant that starts from an equilibrium, its `rest`.

    gain: the factor on the plant's gain
    delay: the rows that are added to its dead time
    """

    name: str
    dynamics: Dynamics
    rest: Equilibrium
    gain: float = 1.0
    delay: int = 0
    fault: SensorFault | None = None


class CaseRun(NamedTuple):
    """The outcome of one case in closed loop.

    values: (n_steps, n_columns), the true outputs beside the controls that brought them about
    flagged: whether any sensor's fault was latched
    """

    values: Floats
    flagged: bool = False


@dataclass(frozen=True)
class ClosedLoop:
    """A controller with the conditions that it is tried under.

    load: (n_controls,), added to the controls after half the `steps`
    noise: (n_targets,), each sensor's standard deviation
    """

    controller: ControllerDesign
    problem: ControlProblem
    policy: FaultPolicy
    steps: int
    load: Floats
    noise: Floats
    seed: int

    @property
    def stride(self) -> int:
        """The rows from one plan to the next."""
        return max(self.problem.steps // MAX_PLANS, 1)

    @cached_property
    def reading_errors(self) -> Floats:
        """What is added to the outputs in the rows at rest and then in each step.

        It is the sensors' noise, and NaN between the samples of a slow analyser.
        """
        plant, lead = self.controller.plant, self.controller.rows
        outputs, rows = plant.dynamics.outputs, np.arange(-lead, self.steps)[:, None]
        errors = np.random.default_rng(self.seed).standard_normal((len(rows), outputs))
        errors *= np.pad(self.noise, (0, outputs - len(self.noise)))
        return np.where((rows + 1) % plant.periods[:outputs] == 0, errors, np.nan)

    def problem_at(self, step: int) -> ControlProblem:
        """Return the problem after so many steps. What is given by step repeats as a cycle."""
        problem = self.problem
        if not self.is_scheduled:
            return problem
        limits, bounds, price = (np.roll(own, -step, axis=-2) for own in self._schedules)
        return replace(problem, limits=limits, bounds=bounds, price=price)

    @cached_property
    def is_scheduled(self) -> bool:
        """Whether the limits, the bounds or the prices change from step to step."""
        return any((own != own[..., :1, :]).any() for own in self._schedules)

    @property
    def _schedules(self) -> tuple[Floats, ...]:
        return self.problem.limits, self.problem.bounds, self.problem.price

    def run(self, case: Case) -> CaseRun:
        """Run one case under the whole controller. A case with a fault has no load."""
        controller, levels = self.controller, case.rest.levels
        controls, outputs = controller.plant.controls, case.dynamics.outputs
        monitor = PlantMonitor.start(controller.thresholds, levels[controls])
        inputs = levels[outputs : controls[0]]
        for errors in self.reading_errors[: controller.rows]:
            monitor.observe([*(levels[:outputs] + errors).tolist(), *inputs.tolist()], self.policy)
        advance, flagged = self.simulator([case]), False
        values = np.tile(levels, (self.steps, 1))
        moves = np.tile(levels[controls], (self.problem.steps, 1))
        for step, errors in enumerate(self.reading_errors[controller.rows :]):
            if step % self.stride == 0:
                moves = self._plan(monitor, self.problem_at(step), inputs, moves)
            values[step, controls], moves = moves[0], np.vstack([moves[1:], moves[-1:]])
            monitor.apply(values[step, controls])
            values[step, :outputs] = advance(step, values[step, controls][None])[0]
            readings = (values[step, :outputs] + errors).tolist()
            if case.fault and step in case.fault.rows:
                readings[case.fault.target] = case.fault.reading
            monitor.observe(readings + inputs.tolist(), self.policy)
            flagged = flagged or any(sensor.fault for sensor in monitor.sensors)
        return CaseRun(values, flagged)

    def _plan(
        self, monitor: PlantMonitor, problem: ControlProblem, inputs: Floats, warm: Floats
    ) -> Floats:
        problem, _ = self.controller.guarded(problem, monitor, self.policy, inputs)
        if problem.limit_penalty.any():
            problem = problem.tightened(monitor.limit_margins())
        predictor = self.controller.predictor(monitor, inputs)
        return solve_on_levels(problem, predictor, warm[None], BUDGET).moves

    def simulator(self, cases: Sequence[Case]) -> Callable[[int, Floats], Floats]:
        """Make a function from each step in turn, and the controls before it, to the true outputs.

        Both have a row for each case. Cases that follow each other with one shape step together.
        """
        first_control = self.controller.plant.controls[0]
        usual = np.array([case.rest.levels for case in cases])
        gains, usual_controls = np.array([[case.gain] for case in cases]), usual[:, first_control:]
        load = self.load * np.array([[not case.fault] for case in cases])
        lead = 1 + max(case.dynamics.depth + abs(case.delay) for case in cases)
        felt, groups, states = np.tile(usual, (lead + self.steps, 1, 1)), [], []
        for _, alike in groupby(enumerate(cases), key=lambda each: _shape(each[1].dynamics)):
            places, own = zip(*alike, strict=True)
            (columns, lags), delays = own[0].dynamics.taps.T, [[case.delay] for case in own]
            lags = np.maximum(lags + delays * (columns >= first_control), 1)
            true = stacked([case.dynamics for case in own])
            groups.append((true, lead + 1 - lags, np.array(places)[:, None], columns))
            states.append(np.array([case.rest.state for case in own]))

        def advance(step: int, applied: Floats) -> Floats:
            moved = usual_controls + gains * (applied - usual_controls)
            felt[lead + step, :, first_control:] = moved + load * (step >= self.steps // 2)
            outputs = []
            for index, (true, rows, places, columns) in enumerate(groups):
                joint = true.step(states[index], true.drive(felt[rows + step, places, columns]))[0]
                states[index] = joint[:, : true.states]
                outputs.append(joint[:, true.states :])
            return np.concatenate(outputs)

        return advance


def _shape(dynamics: Dynamics) -> tuple[object, ...]:
    return dynamics.linear.shape, dynamics.exit.shape, dynamics.taps.tobytes()
