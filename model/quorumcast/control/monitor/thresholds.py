"""The thresholds of the checks on sensors and valves, worked out for one observer."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.basics.records import LARGEST_VALUE
from quorumcast.control.monitor.observer import BANDWIDTH, Observer, steady_gains
from quorumcast.control.monitor.sensors import SensorSpec
from quorumcast.control.monitor.valves import ValveSpec

# A spike exceeds this many standard deviations of the noise, plus this share of the column's.
SPIKE_NOISE, SPIKE_SHARE = 5.0, 0.01
# A sensor cannot miss this many standard deviations of its noise, kept within these shares of the
# column's. A coarse resolution may raise that to twice the larger share.
VISIBLE_NOISE, VISIBLE_SHARES = 10.0, (0.02, 0.25)
DOUBT_ROWS = 4  # An expected movement must fail to show for this long, plus any error of timing.
DEAD_TIME_ERROR = 0.25  # The share of its dead time by which a plant may be late.
VALID_RANGES = 3.0  # By default a reading may lie this many of the log's ranges outside that range.
# A target that integrates drifts far while the controls are held, and must be believed afterwards.
INTEGRATING_RANGES = 9.0  # A code of −999 is still outside that, for a level in percent.

# Noise moves a valve's position by up to this many standard deviations, and is taken to move it by
# at least this share of the control's range.
POSITION_NOISE, MIN_POSITION_NOISE = 4.0, 0.002
# A control may move by this share of its bounds without an answer. Bounds count as at least its
# trained range, and as at most this many times that.
VALVE_REACH, MAX_VALVE_RANGES = 0.12, 3.0
MIN_GAIN = 0.05  # No load stands for a bias if its gain, in standard deviations, is less than this.
PROBE_WINDOWS = 1.5  # A probe shows within the dead time and this many of the observer's windows.

BIAS_WINDOWS = 6.0  # The uncertainty of a bias fades over this many windows.
SLIGHT_EXCESS = 0.002  # A soft limit that holds still gives by about this share of the range.
DRIFT_WINDOWS = 0.2  # A target's drift is its mean error over this share of the window.
DRIFT_NOISE = 2.5  # A drift within this many standard deviations of its noise counts for nothing.


@dataclass(frozen=True)
class Thresholds:
    """The constants of the fault checks for one observer and a horizon of so many `steps`."""

    observer: Observer
    steps: int

    @cached_property
    def scales(self) -> list[float]:
        """Each column's standard deviation in the log."""
        return list(self.observer.plant.scale.tolist())

    @cached_property
    def usual(self) -> Floats:
        """The controls at the middle operating point."""
        plant = self.observer.plant
        return plant.points[0].levels[plant.controls]

    @cached_property
    def estimates_taps(self) -> Ints:
        """The places (n_estimates, n_taps) at which each of a monitor's estimates reads its taps.

        The places run through its recent rows, the controls that each target holds, and `usual`.
        """
        plant = self.observer.plant
        (columns, lags), width = plant.dynamics.taps.T, len(plant.scale)
        targets, controls = len(plant.noise), len(plant.controls)
        actual, control = (
            (plant.dynamics.depth - lags) * width + columns,
            columns - width + controls,
        )
        first = (plant.dynamics.depth + 1) * width + controls * np.arange(targets + 1)[:, None]
        held = np.where(control >= 0, first[:-1] + control, actual)
        untold = np.where(control == np.arange(controls)[:, None], first[-1] + control, actual)
        return np.vstack([np.tile(actual, (1 + targets, 1)), held, untold])

    @cached_property
    def corrected_by(self) -> Floats:
        """A mask (n_outputs, n_estimates) that is one where an output corrects an estimate."""
        plant = self.observer.plant
        corrected_by = np.ones((plant.dynamics.outputs, len(self.estimates_taps)))
        corrected_by[: len(plant.noise), 1 : 1 + 2 * len(plant.noise)] = 0
        return corrected_by

    @cached_property
    def fading(self) -> Floats:
        """The factor (n_states,) on each state's standard deviation in every row.

        At rest a bias cannot be told from a load, so the variance of their shares would grow for
        good. A nonlinear model would then trade large amounts of one for the other at the next
        upset, and end far from any state that its log has shown.
        """
        observer = self.observer
        fading = np.ones(observer.filter.dynamics.states)
        if observer.plant.dynamics.layers:
            fading[observer.loads.stop :] = 1 - 1 / (BIAS_WINDOWS * observer.window)
        return fading

    @cached_property
    def symmetric_fading(self) -> Floats:
        """The factors that fade and halve the sum of a covariance and its transpose."""
        return np.outer(self.fading, self.fading) / 2

    @cached_property
    def valid_range(self) -> Floats:
        """The default ends (2, n_readings) of what is believed. A constant column has none."""
        low, high = self.observer.plant.ranges[:, : len(self.observer.plant.periods)]
        ranges = np.full(len(low), VALID_RANGES)
        ranges[self.observer.plant.integrating] = INTEGRATING_RANGES
        margin = np.where(high > low, ranges * (high - low), np.inf)
        return np.array([low - margin, high + margin])

    @cached_property
    def sensors(self) -> list[SensorSpec]:
        """The thresholds of each output's sensor, and then of each input's."""
        plant, window = self.observer.plant, self.observer.window
        noises = np.zeros(len(plant.periods))
        variances = plant.filter.noise.diagonal()[plant.dynamics.states :]
        noises[: len(variances)] = np.sqrt(variances)
        late = DOUBT_ROWS + int(DEAD_TIME_ERROR * plant.dynamics.depth)
        columns = zip(
            plant.periods,
            noises.tolist(),
            plant.scale.tolist(),
            *plant.ranges.tolist(),
            strict=False,
        )
        return [
            SensorSpec(
                period=period,
                noise=noise,
                least=least,
                most=most,
                gate=SPIKE_NOISE * noise + SPIKE_SHARE * scale,
                visible=scale * float(np.clip(VISIBLE_NOISE * noise / scale, *VISIBLE_SHARES)),
                max_visible=scale * 2 * VISIBLE_SHARES[1],
                # The least error in its load makes the model of a level drift off for good.
                memory=1 - 1 / max(window, 2) if column in plant.integrating else 1.0,
                doubt_rows=late + 2 * (period - 1),
                freeze_rows=late + 2 * (period - 1) + self.probe_rows,
                drift_weight=min(period / (DRIFT_WINDOWS * window), 1.0),
            )
            for column, (period, noise, scale, least, most) in enumerate(columns)
        ]

    def valves(self, bounds: Floats) -> list[ValveSpec]:
        """Return the thresholds of each control's valve, for its `bounds` (2, n_controls)."""
        plant, window = self.observer.plant, self.observer.window
        lag = plant.dynamics.depth + plant.longest_period + window / BANDWIDTH
        specs = []
        for (noise, trained), (low, high) in zip(self._valve_sizes, bounds.T.tolist(), strict=True):
            reach = VALVE_REACH * min(max(high - low, trained), MAX_VALVE_RANGES * trained)
            specs.append(ValveSpec(noise, reach, lag, low, high, self.probe_rows))
        return specs

    @cached_property
    def _valve_sizes(self) -> list[list[float]]:
        """The noise in each valve's position, and its trained range."""
        plant = self.observer.plant
        spans = np.ptp(plant.ranges[:, plant.controls], axis=0)
        spans = np.where(spans > 0, spans, LARGEST_VALUE)  # A constant control has no effect.
        noises = np.maximum(POSITION_NOISE * self._load_noise, MIN_POSITION_NOISE * spans)
        return list(np.column_stack([noises, spans]).tolist())

    @cached_property
    def probe_rows(self) -> int:
        """The rows within which a step of the controls must show."""
        plant, window = self.observer.plant, self.observer.window
        return int(plant.dynamics.depth + plant.longest_period + PROBE_WINDOWS * window)

    @cached_property
    def slight_excess(self) -> Floats:
        """The excess of each target over a limit that is not worth telling."""
        plant = self.observer.plant
        return np.asarray(SLIGHT_EXCESS * np.ptp(plant.ranges[:, : len(plant.noise)], axis=0))

    @cached_property
    def drift_noise(self) -> Floats:
        """The drift of each target that noise alone may give."""
        plant = self.observer.plant
        weights = np.array([spec.drift_weight for spec in self.sensors[: len(plant.noise)]])
        return np.asarray(DRIFT_NOISE * plant.noise * np.sqrt(weights / (2 - weights)))

    @cached_property
    def drift_effect(self) -> Floats:
        """How far a forecast (n_steps, n_targets) is off for each unit of its target's drift.

        Errors of one sign show a disturbance that the observer has not yet caught up with. They
        are taken to die away at its bandwidth, and each revises the forecast through its gain.
        """
        a, c, gain = self._linear
        targets, decay = len(self.observer.plant.noise), np.exp(-BANDWIDTH / self.observer.window)
        revised, effects = np.zeros_like(gain), []
        for error in decay ** np.arange(self.steps):
            effects.append(error + (c @ revised).diagonal()[:targets])
            revised = a @ revised + error * gain
        return np.asarray(np.nan_to_num(effects).clip(0, self.steps))

    @cached_property
    def _linear(self) -> tuple[Floats, Floats, Floats]:
        """The observer's A, C and steady gain at the middle operating point."""
        middle = self.observer.plant.points[0]
        linear = self.observer.tangent_at(middle.state, middle.levels)
        a, c = np.vsplit(linear.linear[:, : linear.states], [linear.states])
        return a, c, steady_gains(linear, self.observer.noise_per_row)

    @cached_property
    def load_readout(self) -> Floats:
        """The matrix (n_states, n_controls) from an estimate to the loads with the same effect.

        At rest a bias cannot be told from a load, so each is counted as the loads with its effect.
        """
        a, c, _ = self._linear
        plant, loads = self.observer.plant, self.observer.loads
        readout = np.eye(len(a))[:, loads]
        with np.errstate(over="ignore", invalid="ignore"):
            gains = c[: len(plant.noise)] @ np.linalg.matrix_power(a, self.observer.rows) @ readout
        units = plant.scale[plant.controls] / plant.scale[: len(gains), None]
        left, sizes, right = np.linalg.svd(np.nan_to_num(gains * units), full_matrices=False)
        inverted = np.where(sizes > MIN_GAIN, 1 / np.maximum(sizes, MIN_GAIN), 0)
        readout[loads.stop :] = left * inverted @ right * units
        return readout

    @property
    def _load_noise(self) -> Floats:
        """The standard deviation that the targets' noise gives each estimated load."""
        a, c, gain = self._linear
        noise, closed = self.observer.plant.noise_per_row, a - gain @ c
        response, variance = gain[:, : len(noise)] * noise, np.zeros(len(self.usual))
        for _ in range(self.observer.rows):
            variance += ((response.T @ self.load_readout) ** 2).sum(axis=0)
            response = closed @ response
        return np.sqrt(variance)
