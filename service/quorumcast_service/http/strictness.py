"""Refusing the parts of a request that its route would ignore.

A mistyped `from` widens a removal, and `?version=2` on a model's deletion takes every version.
"""

from collections.abc import Mapping
from typing import get_args, get_origin

from fastapi import Request
from fastapi.routing import APIRoute

from quorumcast.data.table import listing
from quorumcast.errors import InvalidOption

# What clients send when they have nothing to say.
_EMPTY_BODIES = (b"", b"{}", b"null")
_LONGEST_EMPTY_BODY = 64


async def refuse_ignored_parts(request: Request) -> None:
    """Raise `InvalidOption` for a query parameter or a body that the route does not read."""
    route: APIRoute = request.scope["route"]
    if not route.include_in_schema:  # The page's files, to which browsers and links add queries.
        return
    if request.scope["query_string"]:
        known = {each.alias: each.field_info.annotation for each in route.dependant.query_params}
        _check_query(request, known)
    if request.method != "GET" and "requestBody" not in (route.openapi_extra or {}):
        await _check_no_body(request)


def _check_query(request: Request, known: Mapping[str, object]) -> None:
    for name in request.query_params:
        values = request.query_params.getlist(name)
        if name not in known:
            takes = listing(known, len(known)) if known else "none"
            raise InvalidOption(f"unknown query parameter {name[:60]!r}; this route takes {takes}")
        if len(values) > 1 and not _is_list(known[name]):
            raise InvalidOption(f"{name}: is given {len(values)} times, and takes one value")
        # An unset variable in a script must not turn a range or a choice into everything.
        if request.method != "GET" and "" in values:
            raise InvalidOption(f"{name}: is empty; give a value, or leave the parameter out")


def _is_list(annotation: object) -> bool:
    return get_origin(annotation) is list or any(map(_is_list, get_args(annotation)))


async def _check_no_body(request: Request) -> None:
    body = b""
    async for piece in request.stream():
        if len(body := body + piece) > _LONGEST_EMPTY_BODY:
            break
    if b"".join(body.split()) not in _EMPTY_BODIES:
        raise InvalidOption("this route takes no body; any options of it go in the query")
