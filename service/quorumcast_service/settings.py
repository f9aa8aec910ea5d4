"""What only the API reads from the environment: its address, keys and limits."""

from pydantic import Field, PositiveInt

from quorumcast_worker.settings import Settings

MIB = 2**20


class ApiSettings(Settings):
    """The API's settings. Each limit lies well above usual needs; docs/api.md lists them."""

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    api_keys: str = Field("", repr=False)
    cache_bytes: PositiveInt = 256 * MIB
    # How many heavy requests are worked on at once, and as many medium ones.
    helpers: int = Field(2, ge=1, le=64)

    max_body_bytes: PositiveInt = 1024 * MIB
    max_model_file_bytes: PositiveInt = 2048 * MIB
    max_request_values: PositiveInt = 20_000_000
    max_rows: PositiveInt = 120_000_000
    max_series: PositiveInt = 100_000
    max_work: PositiveInt = 10_000_000_000
    max_queued_jobs: PositiveInt = 20_000

    def keys(self) -> list[str]:
        """The keys that requests may carry."""
        return [key for part in self.api_keys.split(",") if (key := part.strip())]
