"""Appending observations."""

from pydantic import BaseModel, Field

from quorumcast.notices import Notice
from quorumcast.option_types import Options
from quorumcast_service.http.fields import Columns, Table, VersionRef


class AppendRequest(Options):
    """New rows, or corrections of stored ones, in the columns that the model was trained on."""

    data: Table
    version: VersionRef | None = None


class AppendReply(BaseModel):
    version: int
    revision: int = Field(description="Grows with each append that changes the model's data.")
    added: int
    corrected: int
    notices: list[Notice]


class HistoryReply(BaseModel):
    version: int
    history: Columns
