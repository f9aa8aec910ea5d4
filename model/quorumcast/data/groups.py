"""The rows of many series, taken in blocks that are worked on as arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from quorumcast.basics.arrays import Bools, Ints
from quorumcast.basics.records import LARGEST_VALUE
from quorumcast.data.labels import Label
from quorumcast.data.missing_codes import may_hold_code
from quorumcast.data.rows import Rows
from quorumcast.data.statics import Static

# About this many rows are worked on at once, so that working arrays stay in the cache.
BLOCK_ROWS = 2**17


@dataclass(frozen=True)
class RowBlock:
    """The rows of some series, end to end. Series `i` is `edges[i]` up to `edges[i + 1]`."""

    ids: Sequence[Label | None]
    statics: Sequence[Static]
    rows: Rows
    edges: Ints

    @cached_property
    def spans(self) -> list[slice]:
        """The rows of each series."""
        return [slice(start, stop) for start, stop in pairwise(self.edges.tolist())]

    def rows_of(self, index: int) -> Rows:
        """The rows of one series."""
        rows = self.rows if len(self.ids) == 1 else self.rows.take(self.spans[index])
        rows.static = self.statics[index]
        return rows

    def any_of(self, rows: Bools) -> Bools:
        """The series that have any of these rows."""
        return np.logical_or.reduceat(rows, self.edges[:-1])

    def steps(self, values: Ints, first: int) -> Ints:
        """How much each row's value exceeds the one before; `first` where a series starts."""
        steps = np.empty_like(values)
        np.subtract(values[1:], values[:-1], out=steps[1:])
        steps[self.edges[:-1]] = first
        return steps

    @cached_property
    def complete(self) -> Bools:
        """The series that lack no value."""
        lacking = [self.any_of(np.isnan(column)) for column in self.rows.values.T]
        return ~np.asarray(np.any(lacking, axis=0))

    @cached_property
    def ordinary(self) -> Bools:
        """The series in which `Rows.checked_values` would find nothing."""
        starts, timeless = self.edges[:-1], self.rows.timeless
        odd = np.zeros(len(starts), bool) if timeless is None else self.any_of(timeless)
        for column in self.rows.values.T:
            lows, highs = np.fmin.reduceat(column, starts), np.fmax.reduceat(column, starts)
            odd |= may_hold_code(lows, highs) | (highs > LARGEST_VALUE)
        return ~odd


@dataclass(frozen=True)
class Groups:
    """A table's rows, grouped by series: `codes` gives each row's index among `ids`."""

    ids: Sequence[Label | None]
    statics: Sequence[Static]
    rows: Rows
    codes: Ints

    def blocks(self) -> Iterator[RowBlock]:
        """All series in order. Where there are several, the rows of each are sorted by time."""
        if len(self.ids) == 1:
            yield RowBlock(self.ids, self.statics, self.rows, np.array([0, len(self.codes)]))
            return
        edges = np.concatenate([[0], np.bincount(self.codes).cumsum()])
        order = None if (self.codes[1:] >= self.codes[:-1]).all() else _stable_order(self.codes)
        firsts = np.flatnonzero(np.diff(edges[:-1] // BLOCK_ROWS, prepend=-1)).tolist()
        for first, last in pairwise([*firsts, len(self.ids)]):
            span, own = slice(int(edges[first]), int(edges[last])), slice(first, last)
            rows = self.rows.take(span if order is None else order[span])
            block = RowBlock(
                self.ids[own], self.statics[own], rows, edges[first : last + 1] - span.start
            )
            yield by_time(block)

    def each(self) -> list[tuple[Label | None, Rows]]:
        """The rows of each series."""
        return [(id_, b.rows_of(i)) for b in self.blocks() for i, id_ in enumerate(b.ids)]


def _stable_order(codes: Ints) -> Ints:
    # numpy sorts 16-bit keys by counting, which is several times as quick.
    return np.argsort(codes.astype(np.uint16) if codes.max() < 2**16 else codes, kind="stable")


def by_time(block: RowBlock) -> RowBlock:
    """The block with each series' rows from the oldest to the newest."""
    times = block.rows.times.local(0) if block.rows.times else None
    if times is None or (block.steps(times, 0) >= 0).all():
        return block
    series = np.repeat(np.arange(len(block.ids)), np.diff(block.edges))
    return RowBlock(
        block.ids, block.statics, block.rows.take(np.lexsort((times, series))), block.edges
    )
