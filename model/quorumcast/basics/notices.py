"""Compromises that reach the caller."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Notice:
    """Something assumed, filled, dropped or out of range."""

    code: str
    message: str
    unique_id: str | int | None = None


def notices_of(holder: Mapping[str, Any]) -> tuple[Notice, ...]:
    """The `notices` of a reply or of a stored record."""
    return tuple(Notice(n["code"], n["message"], n.get("unique_id")) for n in holder["notices"])
