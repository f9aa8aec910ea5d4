"""What a job is asked to do, and what its chunks report back."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

from quorumcast.data.isolation import skipped
from quorumcast.data.series import Series
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.header import Header
from quorumcast.notices import Notice
from quorumcast.options import BacktestOptions
from quorumcast.storage.fitted import read_fitted
from quorumcast.storage.header import read_header, write_header
from quorumcast.storage.series import read_series

Kind = Literal["train", "backtest", "upload"]
Promotion = Literal["always", "never", "if_better"]


@dataclass(frozen=True, kw_only=True)
class JobSpec:
    """Everything but the series.

    backtest: the windows to score; None trains a version.
    source, lineage: the id and lineage of the version that is retrained.
    """

    header: Header
    model: str | None
    backtest: BacktestOptions | None = None
    promote: Promotion = "always"
    source: str | None = None
    lineage: str | None = None

    @property
    def kind(self) -> Kind:
        return "train" if self.backtest is None else "backtest"

    def read_member(self, blob: bytes) -> tuple[Series, FittedSeries | None]:
        """One series of a chunk, with its current fit if the job challenges that."""
        if self.promote != "if_better":
            return read_series(blob)[0], None
        current = read_fitted(blob)[0]
        return current.series, current

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {
            "header": write_header(self.header),
            "backtest": self.backtest and self.backtest.model_dump(mode="json"),
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        parts: dict[str, Any] = {
            "header": read_header(stored["header"]),
            "backtest": stored["backtest"] and BacktestOptions.of(stored["backtest"]),
        }
        return cls(**stored | parts)


@dataclass(frozen=True)
class SeriesResult:
    """A fitted series or its backtest, as bytes. `position` is the series' place in the job."""

    position: int
    key: str
    unique_id: str | int | None
    content: bytes

    @classmethod
    def of(cls, position: int, series: Series, content: bytes) -> Self:
        return cls(position, series.key, series.id, content)


@dataclass
class ChunkOutcome:
    """What one chunk made.

    failures: one notice for each series that has no result.
    challenges: (current, challenger) errors on recent rows, where promotion depends on them.
    """

    results: list[SeriesResult] = field(default_factory=list)
    failures: list[Notice] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    challenges: list[tuple[float, float]] = field(default_factory=list)

    def skip(self, series: Series, reason: str) -> None:
        self.failures.append(skipped(series.id, reason))
