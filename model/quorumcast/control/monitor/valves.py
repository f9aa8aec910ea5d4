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


class ValveSpec(NamedTuple):
    """The thresholds of one valve. Sizes are in its control's units."""

    noise: float  # The most that the sensors' noise moves its position.
    reach: float  # The unanswered movement of the command that raises a suspicion.
    lag: float  # The rows that the observer takes to see a move.
    probe_rows: int  # The rows within which a probe must have shown.


@dataclass(slots=True)
class Valve:
    """The running state of one valve's check. It looks at the stretch since the last `restart`."""

    stuck: int = 0  # Whether it is flagged.
    suspected_rows: int = 0  # Since the last probe began; 0 if there is no suspicion.
    smoothed: float = math.nan  # The control, with about the delay of the command.
    first_control: float = math.nan  # `smoothed`, the command and the position at the restart.
    first_command: float = math.nan
    first_position: float = math.nan
    wander: float = 0.0  # The farthest that the position has been from there.
    centre: float = 0.0  # Where a suspected valve is taken to stand.
    edge: float = 0.0  # From there to either edge of its band.
    probe_step: float = 0.0
    probe: float = 0.0  # The control during the probe.

    def restart(self, command: float, position: float) -> None:
        """Begin a new stretch."""
        self.first_control, self.first_command = self.smoothed, command
        self.first_position = position

    def update(self, spec: ValveSpec, control: float, command: float, position: float) -> None:
        """Take a row in which the sensors were sound. `control` is the one last applied."""
        self.smoothed += (control - self.smoothed) / spec.lag
        push, answer = command - self.first_command, position - self.first_position
        if self.suspected_rows:
            self._test(spec, push, answer)
            if self.suspected_rows <= 1:
                self.restart(command, position)
                self._aim_probe()
        elif not abs(answer) <= spec.noise + QUIET_SHARE * abs(push):
            self.restart(command, position)
            self.wander = 0.0
        else:
            self.wander = max(self.wander, abs(answer), spec.noise)
            if abs(push) > spec.reach:
                self._suspect(push)
                self.restart(command, position)

    def _suspect(self, push: float) -> None:
        moved = self.smoothed - self.first_control
        ratio = min(max(abs(moved / push), 1 / MAX_GAIN_RATIO), MAX_GAIN_RATIO)
        self.centre, self.edge, self.suspected_rows = self.first_control, abs(moved), 1
        self.probe_step = PROBE_SIZE * self.wander * ratio
        self._aim_probe()

    def _aim_probe(self) -> None:
        self.probe = self.smoothed - math.copysign(self.probe_step, self.smoothed - self.centre)

    def _test(self, spec: ValveSpec, push: float, answer: float) -> None:
        clear = CLEAR_SIZE * self.wander
        answered = answer * push > ANSWER_SHARE * push * push
        if abs(answer) > clear and (answered or not self.stuck):
            self.stuck = self.suspected_rows = 0
            self.wander = 0.0
        else:
            self.suspected_rows = self.suspected_rows % (CYCLE_PROBES * spec.probe_rows) + 1
            self.stuck |= self.suspected_rows > spec.probe_rows

    def band(self, spec: ValveSpec) -> tuple[float, float]:
        """The least and the most that the control may be now."""
        if not self.suspected_rows:
            return -math.inf, math.inf
        if self.suspected_rows <= spec.probe_rows:
            return self.probe, self.probe
        return self.centre - self.edge, self.centre + self.edge
