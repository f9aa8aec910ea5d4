"""Requests and replies about stored models."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from quorumcast.basics.notices import Notice
from quorumcast.basics.option_types import Options
from quorumcast_service.http.fields import VersionRef


class ModelDescription(BaseModel):
    """A version: its options and, for some of its series, what each stage decided and why."""

    model_config = ConfigDict(extra="allow")

    name: str
    version: int
    aliases: list[str]
    created_at: datetime
    n_series: int
    options: dict[str, Any]
    series: list[dict[str, Any]]


class AliasRequest(Options):
    """Where an alias is to point."""

    version: VersionRef = Field(description="The version to point at: a number or another alias.")


class UploadReply(BaseModel):
    """The version that a model file has become."""

    name: str
    version: int
    promoted: bool
    notices: list[Notice]
