"""How the page's files are served."""

import re

import pytest

from quorumcast.samples import SUNSPOTS_CSV


def test_the_page_forbids_inline_and_foreign_code(api):
    reply = api.get("/")
    policy = reply.headers["content-security-policy"]
    assert reply.headers["content-type"].startswith("text/html")
    assert "default-src 'none'; script-src 'self';" in policy
    assert not re.search(r"unsafe|http|\*", policy)


def test_modules_are_revalidated_and_the_chart_library_is_kept(api):
    module = api.get("/static/main.js")
    again = api.get("/static/main.js", headers={"If-None-Match": module.headers["etag"]})
    assert (module.headers["cache-control"], again.status_code) == ("no-cache", 304)

    library = api.get("/static/plotly.js", follow_redirects=True)
    assert library.url.params["version"]
    assert "immutable" in library.headers["cache-control"]
    assert "plotly.js v" in library.text[:100]


def test_the_example_is_the_packaged_one(api):
    assert api.get("/static/sunspots.csv").content == SUNSPOTS_CSV.read_bytes()


@pytest.mark.parametrize("path", ["absent.js", "views", "%2e%2e/routes.py", "%00"])
def test_nothing_else_is_served(api, path):
    assert api.get(f"/static/{path}").status_code == 404
