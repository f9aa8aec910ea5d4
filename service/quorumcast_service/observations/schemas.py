"""Requests and replies about a model's rows."""

from pydantic import BaseModel, Field

from quorumcast.notices import Notice
from quorumcast.option_types import Options
from quorumcast_service.http.fields import Columns, Table, VersionRef


class AppendRequest(Options):
    """New rows, or corrections of stored ones, in the columns that the model was trained on."""

    data: Table
    allow_gap: bool = Field(
        False, description="Confirms rows far past their series' end, or that fill a step in part."
    )
    version: VersionRef | None = None


class AppendReply(BaseModel):
    version: int
    revision: int = Field(description="Grows with each change to the model's data.")
    added: int
    corrected: int
    notices: list[Notice]


class RemovalReply(BaseModel):
    version: int
    revision: int
    removed: int = Field(description="The rows that were removed, or the series that were retired.")


class AnomaliesReply(BaseModel):
    version: int
    anomalies: Columns = Field(
        description="`unique_id`, `ds`, `y`, `expected`, `tail_probability`."
    )


class HolidaysReply(BaseModel):
    version: int
    holidays: Columns = Field(description="`ds` and `name`.")


class HistoryReply(BaseModel):
    version: int
    history: Columns
