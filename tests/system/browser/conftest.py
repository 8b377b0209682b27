"""A real Chromium. A test fails when its pages log an error, a CSP violation included."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

BROWSERS = ["chromium", "chromium-browser", "google-chrome", "chrome"]
HINT = "no Chromium on PATH: install one, for example with `apt install chromium`"
# The pages show these answers to the user; Chromium logs them as errors all the same.
ANSWERS = ("status of 401", "status of 409", "status of 422", "status of 423")

expect.set_options(timeout=15_000)


# Playwright holds an event loop on this thread while it lives, so it ends with this package.
@pytest.fixture(scope="package")
def browser():
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(HINT)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def console_errors():
    """What the pages have logged. A test that provokes an error clears the list."""
    errors = []
    yield errors
    assert [error for error in errors if not any(answer in error for answer in ANSWERS)] == []


@pytest.fixture
def page(browser, console_errors, server):
    """One tab, closed before the server stops. `page.context.new_page()` opens another."""
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    context.on("console", lambda line: line.type == "error" and console_errors.append(line.text))
    context.on("weberror", lambda failure: console_errors.append(str(failure.error)))
    yield context.new_page()
    context.close()
