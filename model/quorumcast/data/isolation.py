"""Working on many series so that one that is refused does not fail the others."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from quorumcast.basics.notices import Notice
from quorumcast.data.labels import Label
from quorumcast.errors import InvalidData, QuorumcastError

Item = TypeVar("Item")
Result = TypeVar("Result")

SKIPPED = "series_skipped"


def skipped(unique_id: Label | None, reason: str) -> Notice:
    """The notice that a series has no result."""
    named = reason if unique_id is None else f"series {unique_id!r} was left out: {reason}"
    return Notice(SKIPPED, named, unique_id)


def each_series(
    items: Iterable[tuple[Label | None, Item]],
    work: Callable[[Label | None, Item], Result],
    notices: list[Notice],
) -> list[Result]:
    """Do `work` on each series. One that is refused becomes a notice, unless all are."""
    results: list[Result] = []
    first: tuple[Label | None, QuorumcastError] | None = None
    for unique_id, item in items:
        try:
            results.append(work(unique_id, item))
        except QuorumcastError as error:
            first = first or (unique_id, error)
            notices.append(skipped(unique_id, str(error)))
    if results:
        return results
    unique_id, refusal = first or (None, InvalidData("there is no series"))
    if unique_id is not None:
        refusal.args = (f"series {unique_id!r}: {refusal}",)
    raise refusal
