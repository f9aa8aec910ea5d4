"""The series of a batch that have no result."""

from collections.abc import Sequence

from quorumcast.basics.notices import Notice
from quorumcast.data.isolation import each_series, skipped
from quorumcast.data.labels import Label
from quorumcast.errors import QuorumcastError

Refusal = tuple[Label | None, QuorumcastError]


def report_refusals(refused: Sequence[Refusal], any_served: bool) -> list[Notice]:
    """A notice for each series that was left out. If none was served, raises the first cause."""

    def refuse(_: object, error: QuorumcastError) -> None:
        raise error

    if not any_served:
        each_series(refused, refuse, [])
    return [skipped(unique_id, str(error)) for unique_id, error in refused]
