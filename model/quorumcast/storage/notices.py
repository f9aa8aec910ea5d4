"""Notices, as they are stored."""

from collections.abc import Iterable
from typing import Any

from quorumcast.basics.notices import Notice
from quorumcast.basics.stored import Section


def write_notices(notices: Iterable[Notice]) -> list[list[Any]]:
    """Each notice as a list of its code, its message and its series."""
    return [[notice.code, notice.message, notice.unique_id] for notice in notices]


def read_notices(stored: Section) -> tuple[Notice, ...]:
    """The `notices` of a stored tree."""
    rows = stored.value("notices", list[tuple[str, str, str | int | None]])
    return tuple(Notice(*row) for row in rows)
