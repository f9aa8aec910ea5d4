"""Headless browsers. Every page fails its test on a script error, a breach of the content
security policy or a request to another server."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 60_000
PROGRAMS = {"chromium": ("chromium", "google-chrome"), "firefox": ("firefox-esr", "firefox")}


@pytest.fixture(scope="module")
def profile(request):
    """Chromium, unless a test asks for another by an indirect parameter."""
    kind = getattr(request, "param", "chromium")
    program = next(filter(None, map(shutil.which, PROGRAMS[kind])), None)
    if program is None:
        pytest.skip(f"{kind} is not installed")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        # This channel drives an ordinary Firefox, over WebDriver BiDi.
        channel = "moz-firefox" if kind == "firefox" else None
        browser = getattr(playwright, kind).launch(executable_path=program, channel=channel)
        # One cache for all tests. Each has its own tab, and so its own key.
        context = browser.new_context()
        context.set_default_timeout(PATIENCE_MS)
        yield context


@pytest.fixture
def visit(profile):
    """Open an address of a server's page: `visit(server, "#/models")`."""
    page, faults = profile.new_page(), []

    def on_console(message):
        # Chromium logs every 4xx reply, and the page expects some.
        if message.type == "error" and "responded with a status of 4" not in message.text:
            faults.append(message.text)

    def open_page(server, address=""):
        page.on("console", on_console)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda sent: server.url in sent.url or faults.append(sent.url))
        page.goto(f"{server.url}/{address}")
        return page

    yield open_page
    page.close()
    assert not faults
