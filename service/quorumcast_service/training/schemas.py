"""Requests that make jobs."""

from typing import Literal

from pydantic import Field

from quorumcast.basics.option_types import Options
from quorumcast.data.options import ColumnOptions
from quorumcast.options import BacktestOptions, FitOptions, Preset
from quorumcast_service.http.fields import ModelName, Table, VersionRef
from quorumcast_worker.job_spec import Promotion

SUNSPOTS = {
    "ds": list(range(1700, 1724)),
    "y": [5, 11, 16, 23, 36, 58, 29, 20, 10, 8, 3, 0, 0, 2, 11, 27, 47, 63, 60, 39, 28, 26, 22, 11],
}
_THEN_BACKTEST = "Then backtest the new version, in a job of its own, with as many windows as fit."


class _WithData(Options):
    data: Table = Field(description="Columns of equal length. `null` is a missing value.")


class TrainRequest(FitOptions, _WithData):
    """Data, and what to learn from it."""

    name: ModelName = Field(description="Training a name again adds a version.")
    promote: Literal["always", "never"] = Field(
        "always", description="Whether the new version becomes `current`. The first always does."
    )
    backtest: bool = Field(False, description=_THEN_BACKTEST)


class PreviewRequest(ColumnOptions, _WithData):
    """A file, and what is known of its columns."""


class BacktestRequest(FitOptions, BacktestOptions, _WithData):  # type: ignore[misc]
    """Data, how to train on it, and which past windows to score."""


class StoredBacktestRequest(BacktestOptions):
    """Which past windows of a model's stored data to score."""

    version: VersionRef | None = None


class RetrainRequest(Options):
    """Train again on a version's data, with all that was appended to it."""

    version: VersionRef | None = None
    promote: Promotion = Field(
        "always",
        description="Whether the new version becomes `current`. `if_better`: only if training "
        "again beats the current version on the newest appended observations.",
    )
    backtest: bool = Field(False, description=_THEN_BACKTEST)
    preset: Preset | None = Field(None, description="Default: the version's own.")
    seed: int | None = Field(None, description="Default: the version's own.")
    pretrained: bool | None = Field(None, description="Default: the version's own.")
