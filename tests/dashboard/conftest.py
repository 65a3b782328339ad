from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.dashboard.browsers import PROGRAMS, launch, program_of
from tests.dashboard.served import SHAPE, served_fabric


# Playwright keeps an event loop running in this thread, so it must not outlive the module that needs it.
@pytest.fixture(scope="module", params=PROGRAMS)
def browser(request):
    if not program_of(request.param):
        pytest.skip(f"no {request.param} is on PATH")
    with sync_playwright() as playwright, launch(playwright, request.param) as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Any fault in the page's script fails the test."""
    page, faults = browser.new_page(), []
    page.add_init_script(path=Path(__file__).with_name("spy.js"))
    page.on("pageerror", lambda error: faults.append(error))
    yield page
    page.close()
    assert not faults


@pytest.fixture
def served(request):
    with served_fabric(SHAPE, **getattr(request, "param", {})) as served:
        yield served
