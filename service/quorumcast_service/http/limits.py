"""Refusing work that is past a stated limit."""

from collections.abc import Sized

from quorumcast_service.http.problems import Refusal
from quorumcast_service.settings import ApiSettings
from quorumcast_worker.settings import PREFIX


def check_limit(settings: ApiSettings, name: str, amount: float, what: str) -> None:
    """Refuse if `amount` of `what` is over the setting `name`."""
    limit = getattr(settings, name)
    if amount > limit:
        detail = f"{amount:,.0f} {what} are over the limit of {limit:,} ({PREFIX}{name.upper()})"
        raise Refusal("limit_exceeded", detail)


def count_rows(data: Sized) -> int:
    """The rows of a JSON table, or of one read from a file."""
    return max(map(len, data.values()), default=0) if isinstance(data, dict) else len(data)
