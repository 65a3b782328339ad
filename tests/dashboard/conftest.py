import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.dashboard.served import SHAPE, served_fabric

PROGRAMS = {
    "chromium": ["chromium", "chromium-browser", "google-chrome"],
    "firefox": ["firefox-esr", "firefox"],
}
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
@pytest.fixture(scope="module", params=PROGRAMS)
def browser(request):
    program = next(filter(None, map(shutil.which, PROGRAMS[request.param])), None)
    if program is None:
        pytest.skip(f"no {request.param} is on PATH")
    # By this channel Playwright speaks WebDriver BiDi, and so needs no Firefox of its own.
    firefox = {"channel": "moz-firefox", "firefox_user_prefs": {"network.dns.disabled": True}}
    options = firefox if request.param == "firefox" else {"args": QUIET_FLAGS}
    with sync_playwright() as playwright:
        launched = playwright[request.param].launch(executable_path=program, timeout=PATIENCE_MS, **options)
        yield launched.new_context(viewport={"width": 1280, "height": 800})
        launched.close()


@pytest.fixture
def page(browser):
    """Any fault in the page's script fails the test."""
    page, faults = browser.new_page(), []
    page.set_default_timeout(PATIENCE_MS)
    page.add_init_script(path=Path(__file__).with_name("spy.js"))
    page.on("pageerror", lambda error: faults.append(error))
    yield page
    page.close()
    assert not faults


@pytest.fixture
def served(request):
    with served_fabric(SHAPE, **getattr(request, "param", {})) as served:
        yield served
