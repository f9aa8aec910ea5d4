"""Replies about jobs."""

from typing import Any

from pydantic import BaseModel, Field

from quorumcast.notices import Notice
from quorumcast_service.http.fields import Columns


class BacktestReply(BaseModel):
    """Forecasts from past cutoffs, scored beside the seasonal naive forecast."""

    rows: Columns = Field(description="`unique_id`, `ds`, `cutoff`, `y`, `yhat` and the bounds.")
    metrics: dict[str, Any]
    by_step: Columns
    notices: list[Notice]
