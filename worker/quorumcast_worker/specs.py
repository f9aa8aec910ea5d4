"""What a job is asked to do, and what its chunks report back, with their stored forms."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from quorumcast.basics.notices import Notice, notices_of
from quorumcast.basics.stored import Section, Tree
from quorumcast.data.isolation import skipped
from quorumcast.data.labels import Label
from quorumcast.data.series import Series
from quorumcast.evaluation.monitoring import Challenge
from quorumcast.options import BacktestOptions
from quorumcast.options.header import Header
from quorumcast.storage.blobs import FORMAT, format_of
from quorumcast.storage.header import read_header, write_header

Kind = Literal["train", "backtest", "upload"]
Promotion = Literal["always", "never", "if_better"]

# Every failed series is named. Of the routine notices a job keeps this many.
MAX_NOTICES = 100


@dataclass(frozen=True)
class Source:
    """The version that is retrained, and the model's revision when its rows were read."""

    version_id: str
    lineage: str
    revision: int


@dataclass(frozen=True, kw_only=True)
class JobSpec:
    """Everything but the series.

    backtest: the windows to score; None trains a version.
    tested_version: the version that is backtested. It is stored in the job's own row.
    has_committees: whether the chunks hold each series with its committee in the source.
    """

    header: Header
    model: str | None
    backtest: BacktestOptions | None = None
    tested_version: int | None = None
    promote: Promotion = "always"
    source: Source | None = None
    has_committees: bool = False

    @property
    def kind(self) -> Kind:
        """Whether the job trains or backtests."""
        return "train" if self.backtest is None else "backtest"

    @property
    def n_fits(self) -> int:
        """How many times each series is fitted."""
        if self.backtest is not None:
            return self.backtest.n_windows if self.backtest.refit else 1
        return 2 if self.promote == "if_better" else 1


def write_spec(spec: JobSpec) -> Tree:
    """A job's specification as JSON."""
    source = spec.source
    return {
        "format": FORMAT,
        "header": write_header(spec.header),
        "model": spec.model,
        "backtest": spec.backtest and spec.backtest.model_dump(mode="json"),
        "promote": spec.promote,
        "source": source and [source.version_id, source.lineage, source.revision],
        "committees": spec.has_committees,
    }


def read_spec(tree: Mapping[str, Any]) -> JobSpec:
    """A specification that was stored in any format."""
    stored = Section(_upgrade_spec(tree) if format_of(tree) == 1 else tree)
    backtest = stored.value("backtest", dict[str, Any] | None)
    source = stored.value("source", tuple[str, str, int] | None)
    return JobSpec(
        header=read_header(stored.value("header", dict)),
        model=stored.value("model", str | None),
        backtest=backtest and BacktestOptions.of(backtest),
        promote=stored.value("promote", Promotion),
        source=source and Source(*source),
        has_committees=stored.value("committees", bool),
    )


def _upgrade_spec(old: Mapping[str, Any]) -> Tree:
    return dict(old) | {
        "source": old["source"] and [old["source"], old["lineage"], 0],
        "committees": old["promote"] == "if_better",
    }


@dataclass(frozen=True)
class Block:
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
    """What a chunk has to say.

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

    blocks: list[Block] = field(default_factory=list)
    report: Report = field(default_factory=Report)
    pieces: Mapping[str, bytes] = field(default_factory=dict)


def write_notices(notices: Iterable[Notice]) -> list[Tree]:
    """As a job's reply shows them, which `notices_of` reads."""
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
