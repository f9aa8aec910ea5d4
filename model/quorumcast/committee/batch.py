"""Series as the first axis of arrays. One series is a batch of one.

What was fitted to one series also serves any number of histories of that series.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from quorumcast.basics.arrays import Bools, Floats, Ints


class Batched:
    """The base of a frozen dataclass whose fields in `BY_SERIES` have an entry for each series."""

    BY_SERIES: ClassVar[tuple[str, ...]] = ()

    def take(self, series: Ints) -> Self:
        """The same for some of the series, which may repeat."""
        taken = {name: _take(getattr(self, name), series) for name in self.BY_SERIES}
        return replace(cast(Any, self), **taken)  # type: ignore[no-any-return]


def _take(value: Any, series: Ints) -> Any:
    if isinstance(value, np.ndarray):
        return value.take(series, axis=0)
    if isinstance(value, list):
        return [value[index] for index in series.tolist()]
    if isinstance(value, tuple):
        return tuple(_take(part, series) for part in value)
    if isinstance(value, dict):
        return {name: _take(part, series) for name, part in value.items()}
    return value and value.take(series)


class Aligned(NamedTuple):
    """Histories of unequal lengths, which all end before row `end`.

    values: (n_series, n_rows, n_columns), in the order of `Roles.columns`. Rows from `end` on
        hold the known drivers ahead. Before its start, a series repeats its first row.
    starts: (n_series,), the first real row
    """

    values: Floats
    starts: Ints
    end: int

    @classmethod
    def of(cls, histories: Sequence[Floats], width: int) -> "Aligned":
        """From each series' rows (n_rows, n_columns)."""
        values = np.empty((len(histories), width, histories[0].shape[1]))
        starts = [width - len(rows) for rows in histories]
        for own, rows, start in zip(values, histories, starts, strict=True):
            own[:start], own[start:] = rows[0], rows
        return cls(values, np.array(starts), width)

    @classmethod
    def whole(cls, values: Floats, end: int) -> "Aligned":
        """From values ([n_series,] n_rows, n_columns) that need no padding."""
        values = values.reshape(-1, *values.shape[-2:])
        return cls(values, np.zeros(len(values), np.int64), end)

    @property
    def present(self) -> Bools:
        """(n_series, end): which rows of history are real."""
        return np.arange(self.end) >= self.starts[:, None]

    @property
    def origin(self) -> Ints:
        """(n_series, 1): the one origin that follows each history."""
        return np.full((len(self.starts), 1), self.end)

    def take(self, series: Ints | slice) -> "Aligned":
        return Aligned(self.values[series], self.starts[series], self.end)


def padded_width(rows: int) -> int:
    """The next of 8, 10, 12, 14, 16, 20, 24, 28, 32, 40 and so on.

    Series of one width are worked on together. As it follows from a series' own length, not even
    the rounding of a result depends on the other series.
    """
    grain = 1 << max(rows.bit_length() - 3, 0)
    return -(-rows // grain) * grain


def grouped(keys: Iterable[Hashable]) -> list[Ints]:
    """The places of each distinct key, in the order of first appearance."""
    groups: dict[Hashable, list[int]] = {}
    for index, key in enumerate(keys):
        groups.setdefault(key, []).append(index)
    return [np.array(places) for places in groups.values()]


def pick(values: NDArray[Any], rows: Ints) -> NDArray[Any]:
    """Each series' own `rows` (n_series, …) of the `values` (n_series, n_rows, …)."""
    series = np.arange(len(values)).reshape(-1, *[1] * (rows.ndim - 1))
    picked: NDArray[Any] = values[series, rows]
    return picked


def by_cycle(values: NDArray[Any], season: int) -> Floats:
    """The values with their last axis cut into cycles that end with it, padded with zeros."""
    padded = np.zeros((*values.shape[:-1], -(-values.shape[-1] // season) * season))
    padded[..., -values.shape[-1] :] = values
    return padded.reshape(*values.shape[:-1], -1, season)
