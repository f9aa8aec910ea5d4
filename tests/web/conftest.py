"""Headless Chromium. Every page fails its test on a script error, a breach of the content
security policy or a request to another server."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def profile():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        # One cache for all tests. Each has its own tab, and so its own key.
        context = playwright.chromium.launch(executable_path=program).new_context()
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
        page.on("pageerror", faults.append)
        page.on("request", lambda sent: server.url in sent.url or faults.append(sent.url))
        page.goto(f"{server.url}/{address}")
        return page

    yield open_page
    page.close()
    assert not faults
