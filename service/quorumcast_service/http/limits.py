"""Refusing work that is past a stated limit."""

from collections.abc import Sized

from quorumcast.model import MAX_FORECAST_CELLS
from quorumcast.tables.table import TooLarge
from quorumcast_service.http.problems import Refusal
from quorumcast_service.settings import ApiSettings
from quorumcast_worker.settings import PREFIX


def check_limit(settings: ApiSettings, name: str, amount: float, what: str) -> None:
    """Refuse if `amount` of `what` is over the setting `name`."""
    limit = getattr(settings, name)
    if amount > limit:
        detail = f"{amount:,.0f} {what} are over the limit of {limit:,} ({PREFIX}{name.upper()})"
        raise Refusal("limit_exceeded", detail)


def check_reply_size(values: int, remedy: str) -> None:
    """Hold any table in a reply to the library's limit on a forecast."""
    if values > MAX_FORECAST_CELLS:
        raise TooLarge(f"the result would hold over {MAX_FORECAST_CELLS:,} values: {remedy}")


def count_rows(data: Sized) -> int:
    """The rows of a JSON table, or of one read from a file."""
    return max(map(len, data.values()), default=0) if isinstance(data, dict) else len(data)
