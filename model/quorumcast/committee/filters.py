"""Causal linear filters as impulse responses and matrices. The first axis runs over filters."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from quorumcast.committee.task import Floats


def impulse_response(zeros: Floats, poles: Floats, periods: tuple[int, ...], length: int) -> Floats:
    """Of Π (1 − a·Bᵏ) / (1 − b·Bᵏ). One factor's is 1, then (b − a)·bʲ at every k-th lag."""
    size = 1 << (2 * length - 1).bit_length()
    response = None
    for zero, pole, period in zip(zeros.T, poles.T, periods, strict=True):
        if response is not None and not pole.any():
            response[:, period:] -= zero[:, None] * response[:, :-period]
            continue
        factor = np.zeros((len(zero), length))
        factor[:, 0] = 1
        later = factor[:, period::period]
        later[:, :1] = (pole - zero)[:, None]
        later[:, 1:] = pole[:, None]
        np.cumprod(later, axis=1, out=later)
        later[np.abs(later) < 1e-20] = 0  # subnormal numbers are very slow
        if response is not None:
            factor = np.fft.irfft(np.fft.rfft(response, size) * np.fft.rfft(factor, size))
        response = factor[:, :length]
    assert response is not None
    return np.ascontiguousarray(response)


def circular_filter(gains: NDArray[np.complex128], period: int) -> Callable[[Floats], Floats]:
    """What multiplies the harmonics of cycles (n_filters, n_cycles, period) by `gains`."""
    if period > 24:
        return partial(_by_transform, gains[:, None], period)
    # For a short period, one product with the filter's matrix is ten times as quick.
    return _by_transform(gains[:, None], period, np.eye(period)).__rmatmul__


def _by_transform(gains: NDArray[np.complex128], period: int, cycles: Floats) -> Floats:
    return np.fft.irfft(np.fft.rfft(cycles) * gains, period)


def hankel(series: Floats, rows: int, columns: int) -> Floats:
    """A view with [m, i, j] = series[m, i + j]."""
    series = np.ascontiguousarray(series)
    member, step = series.strides
    return np.ndarray((len(series), rows, columns), series.dtype, series, 0, (member, step, step))


def toeplitz(series: Floats) -> Floats:
    """[m, i, j] = series[m, j − i], and zero for j < i: multiplying by it applies the filter."""
    count, length = series.shape
    padded = np.zeros((count, 2 * length - 1), dtype=series.dtype)
    padded[:, length - 1 :] = series
    return np.ascontiguousarray(hankel(padded, length, length)[:, ::-1])
