"""Taking a stream of things some at a time."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")


def in_batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Lists of `size` items, or of one if that is less; the last may be shorter."""
    rest = iter(items)
    return iter(lambda: list(islice(rest, max(size, 1))), [])
