"""How much of each season's profile a smoother believes."""

import numpy as np
from numpy.typing import NDArray

from quorumcast.basics.arrays import TINY, Bools, Floats, as_single
from quorumcast.committee.batch import by_cycle

NEIGHBOURS = 6  # harmonics on either side
# A harmonic's evidence is its own signal-to-noise ratio and its neighbours', to these powers, and
# half of it is kept at HALF_KEPT. All three were tuned on M1, M3 and tourism series.
OWN_POWER, NEARBY_POWER, HALF_KEPT = 1.2, 0.8, 2.5
LEAST_NOISE = 1e-20  # of the strongest harmonic


def seasonal_gains(levels: Floats, present: Bools, seasons: tuple[int, ...]) -> tuple[Floats, ...]:
    """Shrink each harmonic of a profile by how much it scatters from cycle to cycle.

    A harmonic's own signal-to-noise ratio is itself noisy, so it is pooled with its neighbours'.
    """
    known = present[:, None, :-1]
    changes, gains = np.diff(levels) * known, []
    for season in seasons:
        cycled, seen = by_cycle(changes, season), by_cycle(known, season)
        profile = cycled.sum(axis=2) / seen.sum(axis=2)
        mean, cycles = np.fft.rfft(profile), known.sum(axis=2, keepdims=True) / season
        scatter = _power(np.fft.rfft((cycled - profile[:, :, None]) * seen)).sum(axis=2)
        noise = (scatter + _nearby_mean(scatter) / cycles) / (cycles**2 - 1)
        power = _power(mean)
        ratio = power / (noise + LEAST_NOISE * power.max(axis=2, keepdims=True) + TINY)
        evidence = ratio**OWN_POWER * _nearby_mean(ratio) ** NEARBY_POWER
        gains.append(as_single(evidence / (evidence + HALF_KEPT)))
        if season != seasons[-1]:
            kept = np.fft.irfft(mean * gains[-1], season)
            changes = changes - kept[..., np.arange(-changes.shape[2], 0) % season] * known
    return tuple(gains)


def _power(harmonics: NDArray[np.complex128]) -> Floats:
    return harmonics.real**2 + harmonics.imag**2


def _nearby_mean(values: Floats) -> Floats:
    """For each harmonic, the mean over those within `NEIGHBOURS` of it, but for the constant."""
    harmonics = np.arange(values.shape[2])
    before = np.maximum(harmonics - NEIGHBOURS - 1, 0)
    last = np.minimum(harmonics + NEIGHBOURS, harmonics[-1])
    sums = np.zeros_like(values)
    np.add.accumulate(values[..., 1:], axis=2, out=sums[..., 1:])
    return np.asarray((sums[..., last] - sums[..., before]) / (last - before))
