"""The check on one control's actuator, here called its valve: does the plant answer its moves?

An observer that is not told of this control's moves takes them for a load. That load is the valve's
`position` as the measurements show it, up to any true load. The main observer's load differs from
it by the `command`, with the same delay. A valve is suspected when the command has moved far while
the position has not.

A true load that drifts slowly against the moves looks just the same. So the control is then probed:
it is stepped back a little and held. A working valve shows that step, and the suspicion ends. One
that does not is flagged, and its control is kept within a band, so that it cannot wind up. It is
probed again and again until it answers.

export/c/valves.c does the same, line for line.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

QUIET_SHARE = 0.2  # The position is at rest while it moves by less than this share of the command.
PROBE_SIZE = 3.0  # A probe is this many times the position's own wander.
CLEAR_SIZE = 1.5  # A movement of this many times that wander is not chance.
ANSWER_SHARE = 0.35  # A valve that follows its command by this share works, if at a low gain.
CYCLE_PROBES = 3  # A flagged valve is probed for one of this many equal stretches.
MAX_GAIN_RATIO = 4.0  # The gain at hand is taken to be within this factor of the usual one.
BAND_WIDTH = 1.25  # The band reaches this many times as far as the moves that raised the suspicion.
WANDER_LAGS, LOAD_LAGS = 4.0, 16.0  # The wander and the usual load are remembered for so many lags.


class ValveSpec(NamedTuple):
    """The thresholds of one valve. Sizes are in its control's units."""

    noise: float  # The most that the sensors' noise moves its position.
    reach: float  # The unanswered movement of the command that raises a suspicion.
    lag: float  # The rows that the observer takes to see a move.
    probe_rows: int  # The rows within which a probe must have shown.


@dataclass(slots=True)
class Valve:
    """The running state of one valve's check. It looks at the stretch since the last restart."""

    stuck: int = 0  # Whether it is flagged.
    suspected_rows: int = 0  # Since the last probe began; 0 if there is no suspicion.
    mean_control: float = 0.0  # The control, with about the delay of the command.
    mean_position: float = 0.0
    usual_load: float = 0.0  # The load over a long time.
    wander: float = 0.0  # The farthest that the position has lately been from its mean.
    first_control: float = 0.0  # The mean control, the command and the position at the restart.
    first_command: float = 0.0
    first_position: float = 0.0
    windup: float = 0.0  # What the control had already made up for an unusual load by then.
    centre: float = 0.0  # Where a suspected valve is taken to stand.
    edge: float = 0.0  # From there to either edge of its band.
    probe_step: float = 0.0
    probe: float = 0.0  # The control during the probe.

    def forget(self, control: float, command: float, position: float) -> None:
        """Take a row that shows nothing of the valve. Only a flag is kept."""
        self.suspected_rows *= self.stuck
        self.mean_control, self.mean_position = control, position
        self.usual_load = position - command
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
            return
        self.usual_load += (position - command - self.usual_load) / (LOAD_LAGS * spec.lag)
        faded = self.wander * (1 - 1 / (WANDER_LAGS * spec.lag))
        self.wander = max(faded, abs(position - self.mean_position), spec.noise)
        if abs(answer) > spec.noise + QUIET_SHARE * abs(push):
            self._restart(command, position)
        elif abs(push) > max(spec.reach, PROBE_SIZE * self.wander):
            self._suspect(push)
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
        self.probe_step, self.suspected_rows = PROBE_SIZE * self.wander * ratio, 1

    def _begin_probe(self, control: float, command: float, position: float) -> None:
        self._restart(command, position)
        start = min(max(control, self.centre - self.edge), self.centre + self.edge)
        self.probe = start + self.probe_step if start < self.centre else start - self.probe_step

    def _test(self, spec: ValveSpec, push: float, answer: float) -> None:
        answered = abs(push) > self.wander and answer * push > ANSWER_SHARE * push * push
        if abs(answer) > CLEAR_SIZE * self.wander and (answered or not self.stuck):
            self.stuck = self.suspected_rows = 0
            return
        self.suspected_rows = self.suspected_rows % (CYCLE_PROBES * spec.probe_rows) + 1
        if self.suspected_rows > spec.probe_rows and not self.stuck:
            # A valve that sticks in mid-stroke is noticed late, when its control has gone far.
            self.stuck, self.centre = 1, self.centre - self.windup

    def band(self, spec: ValveSpec) -> tuple[float, float]:
        """The least and the most that the control may be now."""
        if not self.suspected_rows:
            return -math.inf, math.inf
        if self.suspected_rows <= spec.probe_rows:
            return self.probe, self.probe
        return self.centre - self.edge, self.centre + self.edge
