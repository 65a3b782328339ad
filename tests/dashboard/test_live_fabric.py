"""The page on fabrics under Mininet."""

import contextlib
import json
import re
import socket

import pytest

from tests.dashboard.reading import IN_CHROMIUM, await_text, broken_lines, figures_of, rows_of, show, words_on
from tests.dashboard.test_recording import recorded_bytes
from tests.live.conftest import own_state_folder  # noqa: F401
from tests.live.support import CABLES, ON_EMBEDDED, output, up
from tests.support import eventually
from ttp_lab.dashboard.page import read_replay
from ttp_lab.observe.outlets import DASHBOARD_PORT

pytestmark = ON_EMBEDDED
SHAPE = "leaf-spine:leaves=2,spines=2,hosts=3"
CABLE = "leaf0:4-spine0:1"


@IN_CHROMIUM
def test_the_buttons_stop_and_start_an_incast_and_cut_its_receivers_cable(page):
    with up("embedded", SHAPE, "--incast", "--dashboard", "127.0.0.1:0") as fabric:
        show(page, fabric.process.stdout.readline().removeprefix("dashboard: ").strip())
        assert "no token is in force" in fabric.process.stdout.readline()
        await_text(page, "h1", "are sending")
        assert page.is_checked("#repeat")
        page.click("button:text-is('Stop the incast')")
        await_text(page, "h1", "No TTP link is sending")
        page.dblclick("button:text-is('Start an incast')", delay=100)
        await_text(page, "h1", "are sending")
        assert (page.inner_text("#incast"), page.inner_text("#message")) == ("Stop the incast", "")
        page.locator("#link option", has_text="incast").first.wait_for(state="attached")
        src, _, dst, *_ = page.locator("#link option", has_text="incast").first.text_content().split()
        assert json.loads(fabric("trace", src, dst, "--json"))["links"][0]["hops"][-1]["next"] == dst

        cable = page.locator("#cable option", has_text=f"{dst}:1-").text_content()
        page.select_option("#cable", cable)
        page.click("#cut")
        await_text(page, "h1", f"Cable {cable} is cut")
        assert (broken_lines(page), "cut" in words_on(page)) == (1, True)
        assert page.locator(".chart .key", has_text="incast").first.inner_text().split()[-1] == "0"


@IN_CHROMIUM
def test_the_address_the_token_and_a_cut_outlast_the_controller(page, tmp_path):
    (tmp_path / "token").write_text("a+b\n")
    with socket.socket() as holder:
        with contextlib.suppress(OSError):  # then it is taken anyway
            holder.bind(("127.0.0.1", DASHBOARD_PORT))
            holder.listen()
        with up("embedded", SHAPE, "--token-file", tmp_path / "token") as fabric:
            url = fabric.process.stdout.readline().removeprefix("dashboard: ").strip()
            assert "a token is in force" in fabric.process.stdout.readline()
            holder.close()
            show(page, f"{url}#token=a+b")
            page.select_option("#cable", CABLE)
            page.click("#cut")
            await_text(page, "li", "leaf0:4 → spine0:1 is down")
            fabric("fault", "controller_kill")
            await_text(page, "h1", "does not answer")
            fabric("fault", "controller_start")
            await_text(page, "h1", f"Cable {CABLE} is cut")
            assert fabric.status()["dashboard"] == url
            assert page.evaluate("async () => (await fetch('api/token')).status") == 403
            eventually(lambda: fabric.status()["troubled_cables"])
            assert re.search(rf"{CABLE} +cut", fabric("status"))
            page.click("#mend")
            await_text(page, "li", re.compile(f"repair.*cable {CABLE} is mended"))
            eventually(lambda: not fabric.status()["troubled_cables"])


@IN_CHROMIUM
def test_the_page_leads_to_another_plane_and_cuts_a_hosts_cable_there(page):
    with up(
        "embedded", "leaf-spine:leaves=1,spines=1,hosts=2,planes=2", "--dashboard", "127.0.0.1:0"
    ) as fabric:
        show(page, fabric.process.stdout.readline().removeprefix("dashboard of plane 1: ").strip())
        page.select_option("#plane", "2")
        page.select_option("#cable", "h0:1-leaf1:1")
        page.click("#cut")
        await_text(page, "#message", "cable h0:2-leaf1:1 is cut")
        await_text(page, "h1", "is cut")


@pytest.fixture(scope="module")
def embedded_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("embedded")
    options = "--target", "embedded", "--topology", f"{SHAPE},{CABLES['embedded']}", "--size", "100KB"
    return folder, json.loads(output("run", "permutation", *options, "--out", folder, "--json"))


def test_a_run_under_mininet_records_its_bytes_and_paths(embedded_run):
    (run,) = read_replay(embedded_run[0])
    assert recorded_bytes(run) == pytest.approx([6 * 100_000], rel=1e-3)
    assert len({link for frame in run["frames"] for link in frame["paths"]}) == 6
    assert any(frame["p99_s"][0] for frame in run["frames"])


def test_the_replay_of_a_run_under_mininet_agrees_with_its_result(page, embedded_run):
    folder, result = embedded_run
    last = max(result["flows"], key=lambda flow: flow["end_s"])
    show(page, folder / "replay.html")
    assert f"{result['steps'][0]['over_ideal']:.2f} times the ideal" in page.inner_text("h1")
    assert figures_of(page)["dropped"] == f"{result['frames']['dropped']:,}"
    assert f"{last['src']} → {last['dst']}" in page.inner_text(".verdict")
    page.click(".flows td button")
    assert page.input_value("#link").startswith(f"{last['src']} → {last['dst']}")
    assert rows_of(page, ".path")
