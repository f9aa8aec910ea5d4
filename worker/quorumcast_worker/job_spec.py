"""What a job is asked to do, and how that is stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from quorumcast.basics.stored import Section, Tree
from quorumcast.options import BacktestOptions
from quorumcast.options.header import Header
from quorumcast.storage.blobs import FORMAT, format_of
from quorumcast.storage.header import read_header, write_header

Kind = Literal["train", "backtest", "upload"]
Promotion = Literal["always", "never", "if_better"]


@dataclass(frozen=True)
class SourceVersion:
    """The version that is retrained, and the model's revision when its rows were read."""

    version_id: str
    lineage: str
    revision: int


@dataclass(frozen=True, kw_only=True)
class JobSpec:
    """What a job is asked to do, apart from the series that it does it to.

    backtest: the windows to score; None trains a version.
    tested_version: the version that is backtested. It is stored in the job's own row.
    has_committees: whether the chunks hold each series with its committee in the source.
    """

    header: Header
    model: str | None
    backtest: BacktestOptions | None = None
    tested_version: int | None = None
    promote: Promotion = "always"
    source: SourceVersion | None = None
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
        source=source and SourceVersion(*source),
        has_committees=stored.value("committees", bool),
    )


def _upgrade_spec(old: Mapping[str, Any]) -> Tree:
    return dict(old) | {
        "source": old["source"] and [old["source"], old["lineage"], 0],
        "committees": old["promote"] == "if_better",
    }
