"""Cutting many items into batches: by count, by size, or in halves until a failure is isolated."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Failure = TypeVar("Failure", bound=Exception)


def in_batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Split a stream into lists of `size` items, and at least one. The last may be shorter."""
    rest = iter(items)
    return iter(lambda: list(islice(rest, max(size, 1))), [])


def cut_by_size(sizes: Sequence[int], budget: int, max_items: int | None = None) -> Iterator[slice]:
    """Cut items of these sizes into runs. A run ends with the item that uses up the `budget`."""
    first = total = 0
    for end, size in enumerate(sizes, start=1):
        total += size
        if total >= budget or end - first == max_items or end == len(sizes):
            yield slice(first, end)
            first, total = end, 0


def isolating_failures(
    items: Sequence[Item],
    work: Callable[[Sequence[Item]], Result],
    failures: type[Failure],
    fatal: tuple[type[Exception], ...] = (),
) -> Iterator[tuple[Sequence[Item], Result | Failure]]:
    """Do `work` on all items at once or, if it raises one of `failures`, on each half in turn.

    Yields runs of items with their results, and each item that fails alone with its error.
    A `fatal` error is no fault of an item, and is raised at once.
    """
    result: Result | Failure
    try:
        result = work(items)
    except fatal:
        raise
    except failures as error:
        if len(items) > 1:
            error.__traceback__ = None  # Its frames hold the whole batch's arrays.
            for half in (items[: len(items) // 2], items[len(items) // 2 :]):
                yield from isolating_failures(half, work, failures, fatal)
            return
        result = error
    yield items, result
