"""The page, its modules, the sunspot example and the chart library. None needs a key."""

from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles

from quorumcast.samples import SUNSPOTS_CSV

router = APIRouter(include_in_schema=False)

_FILES = StaticFiles(directory=Path(__file__).with_name("static"))
# Plotly adds its rules to an empty <style> element. This is the digest of no text.
_EMPTY_STYLE = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"
_POLICY = (
    f"default-src 'none'; script-src 'self'; style-src 'self' {_EMPTY_STYLE}; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_REVALIDATE = {"Cache-Control": "no-cache"}
_KEEP = {"Cache-Control": "public, max-age=31536000, immutable"}


@cache
def _plotly() -> tuple[str, Path]:
    """The package's version and its script, found without importing it."""
    package = distribution("plotly")
    return package.version, Path(str(package.locate_file("plotly/package_data/plotly.min.js")))


@router.get("/")
async def page(request: Request) -> Response:
    """The web page."""
    return await page_file(request, "index.html")


@router.get("/static/sunspots.csv")
def example() -> Response:
    """The table that the page offers as an example."""
    return FileResponse(SUNSPOTS_CSV, headers=_REVALIDATE)


@router.get("/static/plotly.js")
def chart_library(version: str | None = None) -> Response:
    """Redirects to an address that holds the version, so that browsers may keep it for good."""
    installed, script = _plotly()
    if version != installed:
        return RedirectResponse(f"plotly.js?version={installed}", headers=_REVALIDATE)
    return FileResponse(script, headers=_KEEP)


@router.get("/static/{path:path}")
async def page_file(request: Request, path: str) -> Response:
    """One of the page's files, under its content security policy."""
    response = await _FILES.get_response(path, request.scope)
    response.headers.update(_REVALIDATE | {"Content-Security-Policy": _POLICY})
    return response
