"""The check on one control's actuator, which is called its valve: does the plant answer its moves?

An observer that is not told of this control's moves takes them for a load. That load is the valve's
`position` as the measurements show it, up to any true load. The main observer's load differs from
it by the `command`, with the same delay. A valve is suspected when the command has moved far while
the position has not.

A true load that drifts slowly against the moves looks just the same. So the control is then probed:
it is held, which shows a drift, and then stepped back a little, which a working valve shows. If
neither shows, the valve is flagged, and its control is kept within a band, so that it cannot wind
up. It is probed again and again until it answers.

export/c/valves.c does the same, line for line.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

QUIET_SHARE = 0.2  # The position is at rest while it moves by less than this share of the command.
# Moves are sudden if the load has left its usual value by this share of the reach. Slower ones,
# which a drifting load gives too, must go this many times as far to raise a suspicion.
SUDDEN_SHARE, SLOW_REACH = 0.7, 2.5
WANDER_LAGS, LOAD_LAGS = 4.0, 8.0  # The wander and the usual load are remembered for so many lags.
# A control that stops at a bound against a new load of this share of the reach is probed too, by
# that share. It has stopped when its unrest has fallen to this share of the noise.
STOP_REACH, STOP_PROBE, STOP_NOISE = 0.6, 0.6, 0.1
PROBE_SIZE = 5.0  # A probe is this many times the position's own wander.
CLEAR_SIZE = 1.5  # A movement of this many times that wander is not chance.
ANSWER_SHARE = 0.35  # A valve that follows its command by this share works, if at a low gain.
UPSET_SHARE = 0.5  # A position that moves by this share of the reach ends a probe, for any cause.
CYCLE_PROBES = 4  # A cycle has this many stretches: the control is held, stepped, and then free.
MAX_GAIN_RATIO = 4.0  # The gain at hand is taken to be within this factor of the usual one.
BAND_WIDTH = 1.25  # The band is this many times as wide as the moves that raised the suspicion.


class ValveSpec(NamedTuple):
    """The thresholds of one valve. Sizes are in its control's units."""

    noise: float  # The most that the sensors' noise moves its position.
    reach: float  # The unanswered movement of the command that raises a suspicion.
    lag: float  # The rows that the observer takes to see a move.
    low: float  # The control's bounds.
    high: float
    probe_rows: int  # The rows within which a probe must have shown.


@dataclass(slots=True)
class Valve:
    """The running state of one valve's check. It looks at the stretch since the last restart."""

    stuck: int = 0  # Whether it is flagged.
    suspected_rows: int = 0  # Since the last probe began; 0 if there is no suspicion.
    is_stopped: int = 0  # Whether a stop raised that suspicion.
    mean_control: float = 0.0  # The control, with about the delay of the command.
    mean_position: float = 0.0
    usual_load: float = 0.0  # The load over a long time.
    trusted_load: float = 0.0  # The load when the control last stopped and was probed.
    unrest: float = 0.0  # The control's mean distance from its mean.
    has_moved: int = 0  # Whether the control has moved since it last stopped.
    wander: float = 0.0  # The farthest that the position has lately been from its mean.
    first_control: float = 0.0  # The mean control, the command and the position at the restart.
    first_command: float = 0.0
    first_position: float = 0.0
    windup: float = 0.0  # What the control had already made up for an unusual load by then.
    centre: float = 0.0  # Where a suspected valve is taken to stand.
    edge: float = 0.0  # From there to either edge of its band.
    probe_start: float = 0.0  # The control while it is held, and the step from there.
    probe_step: float = 0.0

    def forget(self, control: float, command: float, position: float) -> None:
        """Take a row that shows nothing of the valve. Only a flag is kept."""
        self.suspected_rows *= self.stuck
        self.mean_control, self.mean_position = control, position
        self.usual_load = self.trusted_load = position - command
        self._restart(command, position)

    def update(self, spec: ValveSpec, control: float, command: float, position: float) -> None:
        """Take a row in which the sensors were sound. `control` is the one last applied."""
        push, answer = command - self.first_command, position - self.first_position
        self.mean_control += (control - self.mean_control) / spec.lag
        self.mean_position += (position - self.mean_position) / spec.lag
        if self.suspected_rows:
            self._test(spec, push, answer)
            if self.suspected_rows <= 1:
                self._begin_probe(control, command, position)
            elif self.suspected_rows == spec.probe_rows:
                self._restart(command, position)
            return
        load = position - command
        self.unrest += (abs(control - self.mean_control) - self.unrest) / spec.lag
        self.usual_load += (load - self.usual_load) / (LOAD_LAGS * spec.lag)
        faded = self.wander * (1 - 1 / (WANDER_LAGS * spec.lag))
        self.wander = max(faded, abs(position - self.mean_position), spec.noise)
        sudden = abs(load - self.usual_load) > SUDDEN_SHARE * spec.reach
        # Where the model's gain is low, the command is less than the control's own movement.
        travel = max(abs(push), abs(self.mean_control - self.first_control))
        is_far = travel > SLOW_REACH * spec.reach or (sudden and abs(push) > spec.reach)
        stops = self.has_moved and self.unrest < STOP_NOISE * spec.noise
        self.has_moved = int(self.unrest > spec.noise or (self.has_moved and not stops))
        at_bound = min(control - spec.low, spec.high - control) < spec.noise
        if stops and at_bound and abs(load - self.trusted_load) > STOP_REACH * spec.reach:
            self._suspect_at_stop(spec, control, load)
        elif abs(answer) > spec.noise + QUIET_SHARE * abs(push):
            self._restart(command, position)
        elif is_far and abs(push) > 2 * CLEAR_SIZE * self.wander:
            self._suspect(push)
        if self.suspected_rows:
            self._begin_probe(control, command, position)

    def _restart(self, command: float, position: float) -> None:
        self.first_control, self.first_command = self.mean_control, command
        self.first_position = position
        if not self.suspected_rows:
            self.windup = self.usual_load - (position - command)

    def _suspect(self, push: float) -> None:
        moved = self.mean_control - self.first_control
        ratio = min(max(abs(moved / push), 1 / MAX_GAIN_RATIO), MAX_GAIN_RATIO)
        self.centre, self.edge = self.first_control, BAND_WIDTH * abs(moved)
        self.windup = self.windup if self.windup * push > 0 else 0.0
        self.probe_step = PROBE_SIZE * self.wander * ratio
        self.suspected_rows, self.is_stopped = 1, 0

    def _suspect_at_stop(self, spec: ValveSpec, control: float, load: float) -> None:
        """The control may have run to its bound while the position was still settling."""
        self.windup, self.trusted_load = (self.trusted_load - load) / 2, load
        self.centre, self.edge = control - self.windup, 2 * abs(self.windup)
        self.probe_step = max(PROBE_SIZE * self.wander, STOP_PROBE * spec.reach)
        self.suspected_rows = self.is_stopped = 1

    def _begin_probe(self, control: float, command: float, position: float) -> None:
        self._restart(command, position)
        start = min(max(control, self.centre - self.edge), self.centre + self.edge)
        self.probe_start = start
        self.probe_step = -abs(self.probe_step) if start > self.centre else abs(self.probe_step)

    def _test(self, spec: ValveSpec, push: float, answer: float) -> None:
        clear = CLEAR_SIZE * self.wander
        follows = abs(push) > self.wander and answer * push > ANSWER_SHARE * push * push
        drifts = answer * self.probe_step > 0 and abs(answer) > clear
        upset = (drifts or abs(answer) > max(clear, UPSET_SHARE * spec.reach)) and not self.stuck
        ends = self.suspected_rows == 2 * spec.probe_rows and not self.stuck
        # A mere stop proves nothing unless the probe was applied, which in manual it is not.
        untried = ends and self.is_stopped and abs(push) < clear
        if (follows and abs(answer) > clear) or upset or untried:
            self.stuck = self.suspected_rows = 0
            return
        self.suspected_rows = self.suspected_rows % (CYCLE_PROBES * spec.probe_rows) + 1
        if ends:
            # A valve that sticks in mid-stroke is noticed late, when its control has gone far.
            self.stuck, self.centre = 1, self.centre - self.windup
            self.edge = min(self.edge, max(BAND_WIDTH * spec.reach, abs(self.probe_step)))

    def band(self, spec: ValveSpec) -> tuple[float, float]:
        """Return the least and the most that the control may be now."""
        if not self.suspected_rows:
            return -math.inf, math.inf
        if (stretch := (self.suspected_rows - 1) // spec.probe_rows) < 2:
            probe = self.probe_start + stretch * self.probe_step
            return probe, probe
        return self.centre - self.edge, self.centre + self.edge
