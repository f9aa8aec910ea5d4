"""Replies about jobs."""

from typing import Any

from pydantic import BaseModel, Field

from quorumcast.basics.notices import Notice
from quorumcast_service.http.fields import Columns


class BacktestReply(BaseModel):
    """Forecasts from past cutoffs, scored beside the seasonal naive forecast."""

    version: int | None = Field(description="Of the stored model that was backtested.")
    rows: Columns | None = Field(
        None, description="`unique_id`, `ds`, `cutoff`, `y`, `yhat`, the bounds and `naive`."
    )
    metrics: dict[str, Any]
    by_step: Columns
    by_series: Columns = Field(description="The metrics of each series, the worst first.")
    windows: Columns = Field(description="`cutoff`, `start`, `end` and `n_series`.")
    notices: list[Notice]
