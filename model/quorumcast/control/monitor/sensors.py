"""The checks on one sensor, which decide row by row whether its reading is believed.

A reading is not believed if it is missing, outside its valid range, a brief jump, or the repeat of
a frozen sensor. A fault that lasts is latched, and clears only after several good samples.

A sensor is found frozen in one of two ways. One whose noise is well above its resolution hardly
ever repeats itself, so a few repeats prove it. A calm or coarse one repeats itself all the time,
and is doubted only if the moves since its last change should have shown clearly. A drifting load
may have cancelled them, so half of them are taken back. It is frozen if that does not show either.

export/c/sensors.c does the same, line for line.
"""

import math
from dataclasses import dataclass
from enum import IntFlag
from typing import NamedTuple

OVERDUE_SAMPLES = 3  # A sensor that misses this many samples in a row is at fault.
# A fault clears after good samples over this many rows, and at least this many of them.
PROOF_ROWS, PROOF_SAMPLES = 5, 2
SPIKE_SAMPLES = 2  # A jump is ignored for this many samples; an analyser's, for one.
SPIKE_SPREAD = 3.0  # A jump must exceed this many times the usual surprise, beyond the noise.
# Each new sample has this weight in the running means of a sensor's jitter and repeats, and this
# one in the mean of its surprises, which must follow a transient quickly.
HABIT_WEIGHT, SURPRISE_WEIGHT = 1 / 16, 1 / 4
# Repeats are ignored once they are this unlikely, and prove a freeze once they are that unlikely.
DOUBTFUL_CHANCE, FROZEN_CHANCE = 1e-2, 1e-9
# The chance of one repeat is never taken as less than the first. From the second on, the sensor
# is coarse, and its repeats say nothing.
MIN_REPEAT_CHANCE, COARSE_REPEAT_CHANCE = 0.02, 0.5
CALM_JITTER = 0.1  # A sensor with less jitter than this share of the log's noise is calm.
NOISE_JITTER = 3.0  # Jitter beyond this many times that noise is the plant's own movement.
FIRST_REPEATS = 4.0  # Until it shows otherwise, a sensor is taken to repeat each value this often.
GLARING = 4.0  # No drift cancels this many times a visible movement, so no probe need be awaited.
VISIBLE_STEPS = 4.0  # No sensor misses a movement of this many steps of its resolution.


class Fault(IntFlag):
    """What is wrong with a sensor. The values are those of the C controller's flags."""

    NONE = 0
    FROZEN = 2
    SPIKE = 4
    LOST = 16
    INVALID = 32


_FROZEN, _SPIKE, _LOST, _INVALID = map(int, (Fault.FROZEN, Fault.SPIKE, Fault.LOST, Fault.INVALID))


class SensorSpec(NamedTuple):
    """What is known of a sensor from the log. Sizes are in its column's units."""

    period: int  # The rows between two samples.
    noise: float  # The standard deviation of a reading's error.
    least: float  # The ends of the log's range, where a sensor may be clipped and so repeat.
    most: float
    gate: float  # The smallest jump that may be a spike.
    visible: float  # A movement of the plant that the sensor cannot miss, however it rounds.
    max_visible: float  # The most that a coarse resolution may raise that to.
    memory: float  # The share of an expected movement that is still expected one row later.
    doubt_rows: int  # The rows for which an expected movement must fail to show before a probe.
    freeze_rows: int  # The same, by the end of the probe.
    drift_weight: float  # The weight of a new sample in `Sensor.drift`.


@dataclass(slots=True)
class Sensor:
    """The running state of one sensor's checks."""

    fault: int = 0  # The latched `Fault`.
    verdict: int = 0  # The `Fault` of the newest row alone.
    good_samples: int = 0  # Since the last sign of a fault.
    blind_rows: int = 0  # Since the last sample that was believed.
    unsampled_rows: int = 0  # Since the last valid sample.
    after_gap: int = 1  # Whether the row before had no valid reading.

    reading: float = math.nan  # The last valid sample.
    unchanged_rows: int = 0  # Since the reading last changed.
    repeats: int = 0  # The samples in those rows.
    change: float = 0.0  # The last change of the reading.
    resolution: float = math.inf  # The smallest change so far.
    jitter: float = 0.0  # The mean size of the second differences.
    mean_repeats: float = FIRST_REPEATS  # The mean number of repeats for each change.
    expected: float = 0.0  # The movement that the model expects since the last change.
    contradicted_rows: int = 0  # For which that has been more than the sensor can miss.

    believed: float = math.nan  # The last sample that was believed.
    error: float = 0.0  # That sample less its prediction.
    surprise: float = 0.0  # The mean change of that error from sample to sample.
    drift: float = 0.0  # The mean of that error over the last few samples.
    jumps: int = 0  # The samples in a row that were ignored as a spike.

    def sample(self, spec: SensorSpec, value: float, low: float, high: float) -> bool:
        """Take a row's reading, and say whether it is a valid, new sample."""
        self.verdict = 0
        self.blind_rows += 1
        self.unsampled_rows += 1
        self.unchanged_rows += 1
        if not low <= value <= high:
            self.after_gap = 1
            if value == value:
                self.verdict, self.good_samples = _INVALID, 0
            if self.unsampled_rows >= OVERDUE_SAMPLES * spec.period:
                self._latch(self.verdict or _LOST)
            return False
        # An analyser's held value counts as a sample only when a new one is clearly overdue.
        fresh, self.after_gap = value != self.reading or self.after_gap, 0
        due = (spec.period + 1) // 2 if fresh else spec.period + spec.period // 2
        if self.unsampled_rows < due and self.reading == self.reading:
            return False
        self.unsampled_rows = 0
        if value == self.reading:
            self.repeats += 1
        else:
            self._note_change(value)
        return True

    def _note_change(self, value: float) -> None:
        if self.reading == self.reading:
            change = value - self.reading
            self.resolution = min(self.resolution, abs(change))
            if not self.fault:
                self.jitter += HABIT_WEIGHT * (abs(change - self.change) - self.jitter)
                self.mean_repeats += HABIT_WEIGHT * (self.repeats - self.mean_repeats)
            self.change = change
        self.reading, self.expected = value, 0.0
        self.repeats = self.unchanged_rows = self.contradicted_rows = 0

    def is_probed(self, spec: SensorSpec) -> bool:
        """Whether the controls are taken halfway back, to see if the sensor shows that."""
        return self.contradicted_rows >= spec.doubt_rows

    def expect(self, spec: SensorSpec, movement: float) -> bool:
        """Add the `movement` that the moves since the last change should give in this row.

        Returns whether a probe begins.
        """
        self.expected = spec.memory * self.expected + movement
        contradicted = abs(self.expected) > self._visible(spec) or self.is_probed(spec)
        self.contradicted_rows = self.contradicted_rows + 1 if contradicted else 0
        return self.contradicted_rows == spec.doubt_rows

    def _visible(self, spec: SensorSpec) -> float:
        coarseness = VISIBLE_STEPS * self.resolution if self.resolution < math.inf else 0.0
        return max(spec.visible, min(coarseness, spec.max_visible))

    def doubts_repeat(self, spec: SensorSpec) -> bool:
        """Whether a sample that repeats the last is to be ignored. It may latch a freeze."""
        chance = self._repeat_chance(spec) ** self.repeats
        glaring = abs(self.expected) > GLARING * self._visible(spec)
        rows = 2 * spec.doubt_rows if glaring else spec.freeze_rows
        overdue = self.contradicted_rows >= rows and self.repeats >= OVERDUE_SAMPLES
        if chance < FROZEN_CHANCE or overdue:
            self._latch(_FROZEN)
            self.blind_rows = max(self.blind_rows, self.unchanged_rows)
        # Once frozen, it stays so until the value has changed and a new one has been believed.
        if chance < DOUBTFUL_CHANCE or (self.fault & _FROZEN and not self.good_samples):
            self.good_samples = 0
            return self.jumps == 0 or chance < DOUBTFUL_CHANCE
        return False

    def _repeat_chance(self, spec: SensorSpec) -> float:
        if self.jitter <= CALM_JITTER * spec.noise or self.reading in (spec.least, spec.most):
            return 1.0
        by_noise = self.resolution / min(self.jitter, NOISE_JITTER * spec.noise)
        chance = max(by_noise, self.mean_repeats / (1 + self.mean_repeats), MIN_REPEAT_CHANCE)
        return chance if chance < COARSE_REPEAT_CHANCE else 1.0

    def doubts_jump(self, spec: SensorSpec, predicted: float, spread: float) -> bool:
        """Whether the sample is to be ignored as a spike. `spread` is its prediction's."""
        error, step = self.reading - predicted, self.reading - self.believed
        jump = min(abs(error - self.error), abs(step))
        # The model's own movement may be off by as much again, as with twice the gain.
        allowed = (
            spec.gate + SPIKE_SPREAD * (self.surprise + spread) + abs(step - error + self.error)
        )
        if jump > allowed and self.jumps < (SPIKE_SAMPLES if spec.period == 1 else 1):
            self.verdict = _SPIKE
            self.jumps += 1
            return True
        self.surprise += SURPRISE_WEIGHT * (abs(error - self.error) - self.surprise)
        self.drift += spec.drift_weight * (error - self.drift)
        self.error = error
        return False

    def believe(self, spec: SensorSpec) -> None:
        """Accept the sample, which counts towards clearing a fault."""
        self.believed, self.blind_rows, self.jumps = self.reading, 0, 0
        if self.fault:
            self.good_samples += 1
            if self.good_samples >= max(PROOF_ROWS // spec.period, PROOF_SAMPLES):
                self.fault = 0

    def _latch(self, fault: int) -> None:
        self.fault = fault | (self.fault & _FROZEN)
        self.good_samples = self.jumps = 0
        self.drift = 0.0
