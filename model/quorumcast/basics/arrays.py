"""The types of arrays, and small numerical helpers that many modules use."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

TINY = 1e-300  # added to a divisor that may be zero


def as_single(values: Floats) -> Floats:
    """Round to single precision, so that they are stored in half the bytes.

    This suits only numbers without a unit, whose scale is known.
    """
    return values.astype(np.float32).astype(np.float64)


def slices(count: int, size_of_one: int, budget: int) -> Iterator[slice]:
    """Cut `count` items, each of `size_of_one`, into slices of about `budget` in size."""
    step = max(budget // max(size_of_one, 1), 1)
    return (slice(first, first + step) for first in range(0, count, step))


def mean_and_variance(values: Floats, mask: Bools) -> tuple[Floats, Floats]:
    """The mean and the variance over the last axis, of the values where `mask` is true."""
    count = np.maximum(mask.sum(axis=-1), 1)
    mean = (values * mask).sum(axis=-1) / count
    departures = (values - mean[..., None]) * mask
    return mean, np.vecdot(departures, departures) / count


def masked_median(values: Floats, mask: Bools) -> Floats:
    """The median over the last axis, of the values where `mask` is true; zero if none is."""
    low, high = middle_two(values, mask)
    return (low + high) / 2


def middle_two(values: Floats, mask: Bools) -> tuple[Floats, Floats]:
    """The two middle values, whose mean is `masked_median`."""
    ordered, count = np.where(mask, values, np.inf), np.add.reduce(mask, -1, np.int64)
    ordered.sort()
    np.copyto(ordered[..., 0], 0, where=count == 0)
    firsts = np.arange(0, ordered.size, ordered.shape[-1]).reshape(ordered.shape[:-1])
    return ordered.take(firsts + np.maximum(count - 1, 0) // 2), ordered.take(firsts + count // 2)
