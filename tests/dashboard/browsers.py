"""Starting the browsers that the system has."""

import contextlib
import shutil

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
OPTIONS = {
    "chromium": {"args": QUIET_FLAGS},
    # By this channel Playwright speaks WebDriver BiDi, and so needs no Firefox of its own.
    "firefox": {"channel": "moz-firefox", "firefox_user_prefs": {"network.dns.disabled": True}},
}
PATIENCE_MS = 120_000


def program_of(name):
    return next(filter(None, map(shutil.which, PROGRAMS[name])), None)


@contextlib.contextmanager
def launch(playwright, name):
    """Gives a context in which to open pages."""
    browser = playwright[name].launch(executable_path=program_of(name), timeout=PATIENCE_MS, **OPTIONS[name])
    with contextlib.closing(browser):
        context = browser.new_context(viewport={"width": 1280, "height": 800})
        context.set_default_timeout(PATIENCE_MS)
        yield context
