"""The monitor follows a plant row by row: it screens the readings and estimates the state.

Beside the main estimate it runs others with the same Kalman gain, which cost one step each:

- for each target, one that runs on the model alone since the target's reading last changed. It
  takes the main one's place if the sensor turns out to be frozen.
- for each target, the same with the controls held since then. The difference between the two is
  the movement that the sensor should have shown.
- for each control, one that is not told of its moves, and so shows where its valve really is.

export/c/monitor.c does the same, line for line.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.control.monitor.sensors import Fault, Sensor
from quorumcast.control.monitor.thresholds import Thresholds
from quorumcast.control.monitor.valves import Valve, ValveSpec

# An estimate this many standard deviations from the log has run away, as that of an unstable plant
# does without measurements. The filter then begins again.
RUNAWAY = 1e3
MAX_ESTIMATE = 1e120  # The same holds if any estimate nears the end of the floating-point range.
RETURN_ROWS = 20  # After failing safe, the controls' moves are limited for this many rows.
RETURN_RATE = 0.005  # The limit grows by this share of a control's range in each of them.
READING_NOISE = 2.0  # A reading is clearly past a limit by this many deviations of its noise.
# The stages of `Fallback.failed`: the sensor failed in the newest row, it failed in an earlier one,
# and the controls to hold have been chosen.
JUST_FAILED, FAILED_EARLIER, HOLD_CHOSEN = 1, 2, 3
_FROZEN = int(Fault.FROZEN)


class FaultPolicy(NamedTuple):
    """The settings of the fault checks that follow from the user's options.

    low, high: the valid range of each output and input
    patience: the rows for which the controller runs on the model alone
    valves: the thresholds of each control, which follow from its bounds
    """

    low: list[float]
    high: list[float]
    patience: int
    valves: list[ValveSpec]


@dataclass(slots=True)
class Fallback:
    """The progress of one target towards failing safe, and back from it."""

    failed: int = 0  # Zero until the sensor's fault outlasts the patience, and then its stage.
    returning_rows: int = 0  # The rows that are left of the gentle return from failing safe.
    effect: float = 0.0  # The moves' effect on the target since its reading last changed.


@dataclass(kw_only=True)
class PlantMonitor:
    """The running state of a controller's observer and checks.

    rows: how many it has seen, counted only until the filter has begun
    recent: (depth + 1, n_columns), the newest rows. Their inputs are those that were believed.
    states: (1 + 2 · n_targets + n_controls, n_states), the main estimate and then the others
    safe: (2, n_targets, n_controls), the controls to fall back on if each target's sensor fails,
        and what those were when its reading last changed
    outputs: the main estimate of the newest row's outputs
    """

    thresholds: Thresholds
    rows: int = 0
    recent: Floats
    states: Floats
    covariance: Floats
    safe: Floats
    outputs: Floats
    sensors: list[Sensor] = field(default_factory=list)
    fallbacks: list[Fallback] = field(default_factory=list)
    valves: list[Valve] = field(default_factory=list)

    @classmethod
    def start(cls, thresholds: Thresholds, controls: Floats) -> "PlantMonitor":
        """Make the monitor before the first row, with the `controls` as they stand."""
        plant, size = thresholds.observer.plant, thresholds.observer.filter.dynamics.states
        recent, targets = np.empty((plant.dynamics.depth + 1, len(plant.scale))), len(plant.noise)
        recent[:], recent[:, -len(controls) :] = plant.points[0].levels, controls
        return cls(
            thresholds=thresholds,
            recent=recent,
            states=np.zeros((1 + 2 * targets + len(controls), size)),
            covariance=np.zeros((size, size)),
            safe=np.zeros((2, targets, 1)) + controls,
            outputs=recent[0, : plant.dynamics.outputs].copy(),
            sensors=[Sensor() for _ in plant.periods],
            fallbacks=[Fallback() for _ in range(targets)],
            valves=[Valve() for _ in controls],
        )

    @property
    def controls(self) -> Floats:
        """The controls of the newest row, which are those before until `apply` is called."""
        return self.recent[-1, len(self.sensors) :]

    def apply(self, controls: Floats | Sequence[float]) -> None:
        """Note what the plant was given after the newest row."""
        self.recent[-1, len(self.sensors) :] = controls

    def observe(self, readings: Sequence[float], policy: FaultPolicy) -> None:
        """Take a new row's outputs and inputs, with NaN for a missing one."""
        specs, recent, outputs = self.thresholds.sensors, self.recent, len(self.outputs)
        recent[:-1] = recent[1:]
        sampled, restart = [], False
        for column, (sensor, spec) in enumerate(zip(self.sensors, specs, strict=True)):
            is_target, first = column < len(self.fallbacks), sensor.reading != sensor.reading
            sound = not (sensor.fault or sensor.is_probed(spec)) and sensor.blind_rows < spec.period
            if is_target and (first or sound):
                self.safe[0, column] = self.controls
            new = sensor.sample(spec, readings[column], policy.low[column], policy.high[column])
            sampled.append(new)
            if not new:
                continue
            recent[-1, column] = sensor.reading
            restart |= first and is_target
            if is_target and not sensor.repeats:
                self.safe[1, column] = self.safe[0, column]
            if column >= outputs or self.rows < len(recent) - 1:
                sensor.believe(spec)
        if self.rows < len(recent):
            self.rows += 1
            if self.rows < len(recent):
                return
            restart = True
        if restart:
            self._begin()
        self._filter(sampled)
        self._check_sensors(policy)
        self._check_valves(policy, restart)

    def _begin(self) -> None:
        """Guess the state from the newest readings alone."""
        observer = self.thresholds.observer
        taps = self.recent.ravel()[self.thresholds.estimates_taps[0]]
        belief = observer.filter.begin(taps, self.recent[-1, : len(self.outputs)])
        self.states[:], self.covariance = belief
        # An estimate that is not told of a control starts with its effect as a load.
        departures = self.controls - self.thresholds.usual
        self.states[-len(departures) :, observer.loads] = np.diag(departures)

    def _filter(self, sampled: list[bool]) -> None:
        """One step of the extended Kalman filter, on the samples that pass their checks."""
        thresholds, targets = self.thresholds, len(self.fallbacks)
        own = thresholds.observer.filter
        dynamics, size = own.dynamics, own.dynamics.states
        known = np.concatenate([self.recent, self.safe[1], thresholds.usual], axis=None)
        taps = known[thresholds.estimates_taps]
        joint, signals = dynamics.step(self.states, dynamics.drive(taps))
        slopes = dynamics.slopes([signal[0] for signal in signals])[:, :size]
        spread = slopes @ self.covariance @ slopes.T + own.noise
        believed, runaway = [], False
        for output, predicted in enumerate(joint[0, size:].tolist()):
            sensor, spec = self.sensors[output], thresholds.sensors[output]
            runaway |= not abs(predicted - spec.least) < RUNAWAY * thresholds.scales[output]
            if output < targets:
                self._follow_without(output, joint, sampled[output] and not sensor.repeats)
            if sampled[output] and self._passes(output, joint, spread[size + output]):
                believed.append(output)
        for output in believed:
            links = spread[size + output]
            gain = links / links[size + output]
            errors = self.sensors[output].reading - joint[:, size + output]
            joint += (errors * thresholds.corrected_by[output])[:, None] * gain
            spread = spread - gain[:, None] * links
        self.states, self.outputs = joint[:, :size], joint[0, size:]
        self.covariance = (
            spread[:size, :size] + spread[:size, :size].T
        ) * thresholds.symmetric_fading
        if runaway or not np.abs(joint).max() < MAX_ESTIMATE:
            self._begin()

    def _follow_without(self, target: int, joint: Floats, changed: bool) -> None:
        """Keep the two estimates that run on the model since a target's reading last changed."""
        fallback, sensor = self.fallbacks[target], self.sensors[target]
        free, held = 1 + target, 1 + len(self.fallbacks) + target
        if changed or sensor.believed != sensor.believed:
            joint[free] = joint[held] = joint[0]
            fallback.effect = 0.0
            return
        place = joint.shape[1] - len(self.outputs) + target
        effect = float(joint[free, place] - joint[held, place])
        probes = sensor.expect(self.thresholds.sensors[target], effect - fallback.effect)
        if probes and not sensor.fault:
            self.safe[0, target] = self.safe[:, target].mean(axis=0)
        fallback.effect = effect

    def _passes(self, output: int, joint: Floats, links: Floats) -> bool:
        """Judge an output's sample. A sensor that is found frozen takes back what it has told."""
        sensor, spec = self.sensors[output], self.thresholds.sensors[output]
        place, is_target = len(links) - len(self.outputs) + output, output < len(self.fallbacks)
        sound = not sensor.fault
        if sensor.repeats and sensor.doubts_repeat(spec):
            if is_target and sound and sensor.fault & _FROZEN:
                joint[0], self.safe[0, output] = joint[1 + output], self.safe[1, output]
            return False
        # A disturbance may well jump, so only a target's jump is doubted.
        spread = math.sqrt(max(links[place] - spec.noise**2, 0.0))
        if is_target and sensor.doubts_jump(spec, float(joint[0, place]), spread):
            return False
        sensor.believe(spec)
        return True

    def _check_sensors(self, policy: FaultPolicy) -> None:
        for sensor, fallback in zip(self.sensors, self.fallbacks, strict=False):
            if fallback.failed == JUST_FAILED:
                fallback.failed = FAILED_EARLIER
            if sensor.fault and sensor.blind_rows > policy.patience:
                fallback.failed = fallback.failed or JUST_FAILED
            elif fallback.failed and not sensor.fault:
                fallback.failed, fallback.returning_rows = 0, RETURN_ROWS
            elif fallback.returning_rows:
                fallback.returning_rows -= 1

    def _check_valves(self, policy: FaultPolicy, blind: bool) -> None:
        """The valves are judged only by a filter that is under way, on sensors beyond doubt."""
        loads = (self.states @ self.thresholds.load_readout).tolist()
        for target in range(len(self.fallbacks)):
            blind = blind or bool(self.sensors[target].fault) or self.is_probed(target)
        each = zip(self.valves, policy.valves, self.controls.tolist(), strict=True)
        for index, (valve, spec, control) in enumerate(each):
            position = loads[index - len(self.valves)][index]
            command = position - loads[0][index]
            if blind:
                valve.forget(control, command, position)
            else:
                valve.update(spec, control, command, position)

    def is_unrestricted(self) -> bool:
        """Whether no fault, and no doubt of one, restricts the controls."""
        return not any(valve.suspected_rows for valve in self.valves) and not any(
            own.returning_rows or self.is_unusable(target) or self.is_probed(target)
            for target, own in enumerate(self.fallbacks)
        )

    def is_unusable(self, target: int) -> bool:
        """Whether a target's sensor has failed, or has not yet given any reading."""
        believed = self.sensors[target].believed
        return bool(self.fallbacks[target].failed or believed != believed)

    def is_probed(self, target: int) -> bool:
        """Whether the controls are to go to `safe` for now, to see if a target's sensor answers."""
        sensor = self.sensors[target]
        return not sensor.fault and sensor.is_probed(self.thresholds.sensors[target])

    def present_excess(self, low: Floats, high: Floats) -> Floats:
        """Return how far each target is past these limits, by its estimate or its reading."""
        excess = []
        for target, (floor, ceiling) in enumerate(zip(low.tolist(), high.tolist(), strict=True)):
            sensor, estimate = self.sensors[target], float(self.outputs[target])
            noise = READING_NOISE * self.thresholds.sensors[target].noise
            reading = estimate if sensor.blind_rows else sensor.believed
            lowest, highest = min(estimate, reading + noise), max(estimate, reading - noise)
            excess.append(max(floor - lowest, highest - ceiling, 0.0))
        return np.array(excess)

    def limit_margins(self) -> Floats:
        """Return how far below and above its forecast each target may drift.

        The result is (2, n_steps, n_targets).
        """
        drifts = np.array([sensor.drift for sensor in self.sensors[: len(self.fallbacks)]])
        noise = self.thresholds.drift_noise
        ends = np.array([np.minimum(drifts + noise, 0), np.maximum(drifts - noise, 0)])
        return np.asarray(ends[:, None] * self.thresholds.drift_effect)
