"""What a chunk gives back: its blocks of series and its report, with the report's stored form."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from quorumcast.basics.notices import Notice, notices_of
from quorumcast.basics.stored import Tree
from quorumcast.data.isolation import skipped
from quorumcast.data.labels import Label
from quorumcast.data.series import Series
from quorumcast.evaluation.monitoring import Challenge
from quorumcast.storage.blobs import FORMAT, format_of

# Every failed series is named. Of the routine notices a job keeps this many.
MAX_NOTICES = 100


@dataclass(frozen=True)
class PackedBlock:
    """Some series' committees or backtests, as one packed blob, which unpacks to `size` bytes.

    ends: where each of the series ends, as `ends_blob` writes it.
    """

    position: int
    content: bytes
    ids: Sequence[Label | None] = ()
    size: int = 0
    ends: bytes | None = None


@dataclass
class Report:
    """What one chunk reports to its job.

    results: the series that were fitted or backtested.
    failures, kept: a notice for each series that is left out, or that keeps its old committee.
    notices: the first of the `n_notices` routine ones.
    challenges: the errors on recent rows, where promotion depends on them.
    """

    results: int = 0
    failures: list[Notice] = field(default_factory=list)
    kept: list[Notice] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    n_notices: int = 0
    challenges: list[Challenge] = field(default_factory=list)

    def note(self, notices: tuple[Notice, ...]) -> None:
        """Count routine notices, and keep the first of them."""
        self.notices += notices[: MAX_NOTICES - len(self.notices)]
        self.n_notices += len(notices)

    def skip(self, series: Series, reason: str) -> None:
        """Note that a series is left out."""
        self.failures.append(skipped(series.id, reason))

    def keep(self, series: Series, reason: str) -> None:
        """Note that a series keeps its old committee."""
        named = "the series" if series.id is None else f"series {series.id!r}"
        message = f"{named} was not retrained, and keeps its committee: {reason}"
        self.kept.append(Notice("series_not_retrained", message, series.id))


@dataclass(frozen=True)
class ChunkOutcome:
    """What one chunk made: blocks of series or, in an earlier stage, pieces for the next."""

    blocks: list[PackedBlock] = field(default_factory=list)
    report: Report = field(default_factory=Report)
    pieces: Mapping[str, bytes] = field(default_factory=dict)


def write_notices(notices: Iterable[Notice]) -> list[Tree]:
    """Notices as JSON objects, as a job's reply shows them. `notices_of` reads them."""
    return [{"code": n.code, "message": n.message, "unique_id": n.unique_id} for n in notices]


def write_report(report: Report) -> Tree:
    """A chunk's report as JSON."""
    return {
        "format": FORMAT,
        "results": report.results,
        "failures": write_notices(report.failures),
        "kept": write_notices(report.kept),
        "notices": write_notices(report.notices),
        "n_notices": report.n_notices,
        "challenges": [[each.current, each.challenger] for each in report.challenges],
    }


def read_report(tree: Mapping[str, Any]) -> Report:
    """A report that was stored in any format."""
    kept = [] if format_of(tree) == 1 else tree["kept"]
    failures, kept, notices = (
        list(notices_of({"notices": rows})) for rows in (tree["failures"], kept, tree["notices"])
    )
    challenges = [Challenge(*pair) for pair in tree["challenges"]]
    return Report(tree["results"], failures, kept, notices, tree["n_notices"], challenges)
