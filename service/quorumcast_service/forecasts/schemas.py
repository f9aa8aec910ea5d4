"""The forecast request and its reply."""

from pydantic import BaseModel, Field

from quorumcast.basics.notices import Notice
from quorumcast.options import ForecastOptions
from quorumcast_service.http.fields import Columns, Table, VersionRef
from quorumcast_worker.store.published import PublishedSummary


class ForecastRequest(ForecastOptions):
    """Every field is optional."""

    version: VersionRef | None = None
    publish: bool = Field(
        False, description="Keeps the reply, with its time, version and `future`, to be scored."
    )
    history: Table | None = Field(
        None, description="Forecast from these rows in place of the stored ones. Stores nothing."
    )
    future: Table | None = Field(None, description="`inputs` and `controls` for the steps ahead.")


class ForecastReply(BaseModel):
    """`yhat` is the median of the forecast distribution."""

    version: int
    forecast: Columns = Field(
        examples=[{"ds": [1921], "step": [1], "yhat": [24.3], "lo-80": [12.1], "hi-80": [39.8]}]
    )
    notices: list[Notice]
    paths: list[list[float]] = Field(
        [], description="If asked for: joint sample paths, each with a value for every table row."
    )
    published: PublishedSummary | None = Field(None, description="If it was published.")


class PublishedReply(ForecastReply):
    """A forecast as it was published."""

    future: Columns | None = Field(description="The plan that it was made for, as it was sent.")
