import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.dashboard.served import SHAPE, served_fabric

QUIET_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE_MS = 120_000


# Playwright keeps an event loop running in this thread, so it must not outlive the module that needs it.
@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("no Chromium is on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET_FLAGS, timeout=PATIENCE_MS)


@pytest.fixture
def page(browser):
    """Any fault in the page's script fails the test."""
    page, faults = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.set_default_timeout(PATIENCE_MS)
    page.on("pageerror", faults.append)
    yield page
    page.close()
    assert not faults


@pytest.fixture
def served(request):
    with served_fabric(SHAPE, **getattr(request, "param", {})) as served:
        yield served
