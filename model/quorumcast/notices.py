"""Compromises that reach the caller."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Notice:
    """Something assumed, filled, dropped or out of range."""

    code: str
    message: str
    unique_id: str | int | None = None
