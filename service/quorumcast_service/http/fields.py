"""Types that many routes and schemas share."""

import re
from typing import Annotated, Any

from fastapi import Header, Path, Query
from pydantic import AfterValidator, Field, PlainValidator, WithJsonSchema

_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,127}$"
_ALIAS = r"^[A-Za-z][A-Za-z0-9_.-]{0,63}$"
_MAX_VERSION = 999_999_999

is_model_name = re.compile(_NAME).fullmatch

Cell = float | int | str | bool | None
Columns = dict[str, list[Cell]]


def _safe_name(name: str) -> str:
    if not is_model_name(name):
        raise ValueError(
            "must be 1 to 128 letters, digits, dots, dashes and underscores, "
            "starting with a letter or a digit"
        )
    return name


def _version(value: Any) -> int | str:
    text = str(value) if type(value) in (int, str) else ""
    if re.fullmatch(r"[0-9]{1,9}", text):
        return int(text)
    if re.fullmatch(_ALIAS, text):
        return text
    raise ValueError("must be a version's number or an alias")


def _columns(value: Any) -> Any:
    """The library checks the cells, and can name the row of a bad one."""
    if not isinstance(value, dict):
        raise ValueError('must be an object of columns, such as {"y": [5, 11, 16]}')
    for name, column in value.items():
        if not isinstance(column, list):
            raise ValueError(f"column {name!r} must be a list")
    return value


ModelName = Annotated[
    str,
    AfterValidator(_safe_name),
    WithJsonSchema({"type": "string", "pattern": _NAME, "examples": ["sunspots"]}),
]
VersionNumber = Annotated[int, Field(ge=1, le=_MAX_VERSION)]
VersionRef = Annotated[
    int | str,
    PlainValidator(
        _version, json_schema_input_type=VersionNumber | Annotated[str, Field(pattern=_ALIAS)]
    ),
    Field(description="A version's number or an alias. Default: `current`."),
]
Table = Annotated[Any, PlainValidator(_columns, json_schema_input_type=Columns)]

AliasInPath = Annotated[str, Path(pattern=_ALIAS, examples=["staging"])]
JobId = Annotated[str, Path(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
VersionInQuery = Annotated[VersionRef | None, Query()]
SeriesInQuery = Annotated[
    list[str] | None, Query(max_length=100, description="Only these series; may be repeated.")
]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        pattern=r"^[ -~]{1,255}$",
        description="The same request sent again with this key makes nothing new.",
    ),
]
