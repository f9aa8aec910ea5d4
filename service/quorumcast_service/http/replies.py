"""Replies that hold a table, as JSON or as a file, and replies that hold a page of a list."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Annotated, Any, Generic, Literal, TypeVar

from fastapi import Query, Response
from pydantic import BaseModel, Field
from pydantic_core import to_json

from quorumcast.basics.notices import Notice
from quorumcast.data.files.spreadsheets import to_spreadsheet_csv, to_xlsx
from quorumcast.data.files.writing import to_parquet
from quorumcast.data.isolation import SKIPPED
from quorumcast.errors import InvalidOption

T = TypeVar("T")
Row = TypeVar("Row")

Format = Annotated[
    Literal["json", "csv", "parquet", "xlsx"],
    Query(description="A file holds the table alone. Notices go in `Quorumcast-Notices`."),
]
Limit = Annotated[int, Query(ge=1, le=1000, description="The most items in one page.")]
NumberCursor = Annotated[
    int | None, Query(ge=0, lt=2**31, description="The `next_cursor` of the page before.")
]
PAGE_SIZE = 100
BINARY = "application/octet-stream"

_HEADER_BYTES = 3000  # nginx allows 4 KB for all the headers of a reply
_ONLY_IN_JSON = ("paths", "jacobian")
_FILES = {
    "csv": ("text/csv", to_spreadsheet_csv),
    "parquet": ("application/vnd.apache.parquet", to_parquet),
    "xlsx": ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", to_xlsx),
}
BYTES = {"schema": {"type": "string", "format": "binary"}}
# JSON comes first, since a generated client reads the first type that it knows.
TABLE_FILES: dict[int | str, dict[str, Any]] = {
    200: {"content": {"application/json": {}} | {kind: BYTES for kind, _ in _FILES.values()}}
}


def json_reply(
    content: object, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    """A JSON reply made straight from plain values and dataclasses, with no validation."""
    return Response(to_json(content, inf_nan_mode="null"), status, headers, "application/json")


def table_reply(
    content: dict[str, Any], table: str, file_format: str, owner: str = "", what: str = ""
) -> Response:
    """All of `content` as JSON, or `content[table]` as a file.

    The file is named for its `owner`, the version and `what` it is: `sales-v3-forecast.csv`.
    """
    if file_format == "json":
        return json_reply(content)
    check_format(file_format, [name for name in _ONLY_IN_JSON if content.get(name)])
    media_type, write = _FILES[file_format]
    version = content.get("version") and f"v{content['version']}"
    headers = attachment(
        "-".join(filter(None, [owner, version, what or table])) + f".{file_format}"
    )
    if notices := content.get("notices"):
        headers["Quorumcast-Notices"] = _in_a_header(notices)
    return Response(write(content[table]), headers=headers, media_type=media_type)


def check_format(file_format: str, beside_table: Sequence[str]) -> None:
    """Refuse a file if it was asked to hold more than its one table."""
    if file_format != "json" and beside_table:
        raise InvalidOption(
            f"`{beside_table[0]}` cannot be sent as {file_format}, which holds one table; "
            "ask for JSON, or leave it out"
        )


def _in_a_header(notices: Sequence[Notice]) -> str:
    """A JSON list in ASCII of as many as fit, with the series that were left out first."""
    texts, room = list[str](), _HEADER_BYTES
    for notice in sorted(notices, key=lambda notice: notice.code != SKIPPED):
        text = json.dumps(asdict(notice))
        if (room := room - len(text)) < 0:
            skipped = sum(each.code == SKIPPED for each in notices)
            message = f"{len(notices) - len(texts)} more notices are in the JSON reply"
            message += f"; in all, {skipped} series were left out" * bool(skipped)
            texts.append(json.dumps(asdict(Notice("more_notices", message))))
            break
        texts.append(text)
    return f"[{','.join(texts)}]"


def attachment(filename: str) -> dict[str, str]:
    """The header that has a browser save a reply under this name."""
    return {"Content-Disposition": f'attachment; filename="{filename}"'}


class Page(BaseModel, Generic[T]):
    """Part of a list."""

    items: list[T]
    next_cursor: str | None = Field(description="Send as `cursor` for more; null on the last page.")


def page_of(rows: Sequence[Row], limit: int, split: Callable[[Row], tuple[object, T]]) -> Page[T]:
    """A page from up to `limit + 1` rows, each of which `split` turns into a cursor and an item."""
    pairs = [split(row) for row in rows[:limit]]
    cursor = str(pairs[-1][0]) if len(rows) > limit else None
    return Page(items=[item for _, item in pairs], next_cursor=cursor)
