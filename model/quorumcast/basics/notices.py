"""Notices, which tell the caller of a compromise that was made."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Notice:
    """A message about something that was assumed, filled, dropped or out of range.

    code: a stable name for programs to test
    unique_id: the series that it is about, or None if it is about the whole request
    """

    code: str
    message: str
    unique_id: str | int | None = None


def notices_of(holder: Mapping[str, Any]) -> tuple[Notice, ...]:
    """Read the `notices` of a reply or of a stored record."""
    return tuple(Notice(n["code"], n["message"], n.get("unique_id")) for n in holder["notices"])
