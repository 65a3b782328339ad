import json

import pytest

from tests.dashboard.test_page import show
from tests.dashboard.test_recording import recorded_bytes
from tests.live.conftest import own_state_folder  # noqa: F401
from tests.live.support import CABLES, ON_EMBEDDED, output, up
from tests.support import eventually
from ttp_lab.dashboard.page import read_replay

SHAPE = "leaf-spine:leaves=2,spines=2,hosts=3"


@ON_EMBEDDED
def test_the_buttons_stop_and_start_an_incast_and_cut_a_cable_of_a_mininet_fabric(page):
    with up("embedded", SHAPE, "--incast", "--dashboard", "127.0.0.1:0") as fabric:

        def ask(*arguments):
            return json.loads(fabric(*arguments, "--json"))

        show(page, fabric.process.stdout.readline().removeprefix("dashboard: ").strip())
        page.locator("h1", has_text="are sending").wait_for()
        assert page.is_checked("#repeat")
        page.click("button:text-is('Stop the incast')")
        page.locator("h1", has_text="No TTP link is sending").wait_for()
        page.click("button:text-is('Start an incast')")
        page.locator("h1", has_text="are sending").wait_for()
        page.locator("#link option", has_text="incast").first.wait_for(state="attached")
        src, _, dst, *_ = page.locator("#link option", has_text="incast").first.text_content().split()
        assert ask("trace", src, dst)["links"][0]["hops"][-1]["next"] == dst

        page.select_option("#cable", label="leaf0:4-spine0:1")
        page.click("#cut")
        page.locator("li", has_text="leaf0:4 → spine0:1 is down").wait_for()
        assert [cable["cable"] for cable in ask("status")["troubled_cables"]] == ["leaf0:4 -> spine0:1"]
        page.click("#mend")
        eventually(lambda: not fabric.status()["troubled_cables"])


@ON_EMBEDDED
def test_the_page_leads_to_another_plane_and_cuts_a_hosts_cable_there(page):
    with up(
        "embedded", "leaf-spine:leaves=1,spines=1,hosts=2,planes=2", "--dashboard", "127.0.0.1:0"
    ) as fabric:
        show(page, fabric.process.stdout.readline().removeprefix("dashboard of plane 1: ").strip())
        page.select_option("#plane", "2")
        page.select_option("#cable", label="h0:1-leaf1:1")
        page.click("#cut")
        page.locator("#message", has_text="cable h0:2-leaf1:1 is cut").wait_for()


@ON_EMBEDDED
def test_a_run_under_mininet_records_its_bytes_and_paths(tmp_path):
    options = "--target", "embedded", "--topology", f"{SHAPE},{CABLES['embedded']}", "--size", "100KB"
    output("run", "permutation", *options, "--out", tmp_path)
    (run,) = read_replay(tmp_path)
    assert recorded_bytes(run) == pytest.approx([6 * 100_000], rel=1e-3)
    assert len({link for frame in run["frames"] for link in frame["paths"]}) == 6
    assert any(frame["p99_s"][0] for frame in run["frames"])
