"""What both the API and a worker read from the environment, each as `QUORUMCAST_<NAME>`."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from quorumcast.errors import InvalidOption
from quorumcast_worker.cores import usable_cores

PREFIX = "QUORUMCAST_"
LOCAL_BROKER = "memory://"


class Settings(BaseSettings):
    """The settings of the store, the queue and the training processes."""

    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, frozen=True)

    data_dir: Path = Path("quorumcast-data")
    database_url: str | None = Field(None, repr=False)
    database_password_file: Path | None = None
    broker_url: str = Field(LOCAL_BROKER, repr=False, pattern=r"^(memory|rediss?)://")
    workers: int = Field(default_factory=usable_cores, ge=1)
    # Training yields the processor to the API. At 10 it still delays over one forecast in 100 by a
    # whole scheduler tick.
    worker_nice: int = Field(19, ge=0, le=19)
    lease_seconds: float = Field(10, ge=0.5)
    # An idle worker asks the database for new chunks this often.
    poll_seconds: float = Field(0.01, gt=0, le=10)
    # A worker touches this file while it reaches the database: for a container's health check.
    alive_file: Path | None = None
    job_retention_days: float = Field(30, gt=0)
    # Over a year, so that a forecast can be set beside that of the same season before.
    forecast_retention_days: float = Field(400, gt=0, le=36_500)
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @classmethod
    def load(cls, **overrides: Any) -> Self:
        """Read the environment. Those `overrides` that are not None take precedence."""
        try:
            return cls(**{name: value for name, value in overrides.items() if value is not None})
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            raise InvalidOption(f"{PREFIX}{str(first['loc'][0]).upper()}: {first['msg']}") from None

    def private_data_dir(self) -> Path:
        """The data folder, made for this user alone if it is missing."""
        try:
            self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InvalidOption(f"cannot make {self.data_dir}: {error.strerror}") from None
        return self.data_dir.resolve()

    def database(self) -> URL:
        """The database to use: by default, an SQLite file in the data folder."""
        if self.database_url is None:
            return URL.create("sqlite", database=str(self.private_data_dir() / "quorumcast.db"))
        try:
            url = make_url(self.database_url)
        except (ArgumentError, ValueError):
            url = URL.create("unknown")
        if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
            return url
        if url.get_backend_name() not in ("postgresql", "postgres"):
            raise InvalidOption(
                f"{PREFIX}DATABASE_URL must be sqlite:///FILE or postgresql://USER@HOST/DATABASE"
            )
        if self.database_password_file:
            url = url.set(password=self.database_password_file.read_text().strip())
        return url.set(drivername="postgresql+psycopg")
