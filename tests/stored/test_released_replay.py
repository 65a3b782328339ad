"""The released version's replay in a browser: as it is, and with its recording in today's page."""

from pathlib import Path

import pytest

from tests.dashboard.conftest import browser, page  # noqa: F401
from ttp_lab.dashboard.page import join_replays

RUN = Path(__file__).parent / "bf6978f" / "run"


@pytest.mark.parametrize("in_todays_page", [False, True])
def test_the_replay_plays_to_its_end(page, tmp_path, in_todays_page):  # noqa: F811
    path = join_replays(tmp_path, {"earlier": RUN}) if in_todays_page else RUN / "replay.html"
    page.goto(path.as_uri())
    page.wait_for_selector("body[data-ready]")
    page.press("#slider", "End")
    assert page.inner_text("#clock").startswith("step 2")
    assert "cable leaf0:3-fast:1 is cut" in page.inner_text("body")
