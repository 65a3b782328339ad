"""The live page in each browser, served by a real controller of a simulated fabric."""

import json
import re

from tests.dashboard.reading import await_text, broken_lines, drops_drawn, painted, rows_of, show
from tests.dashboard.served import PATIENCE_S, SHAPE, served_fabric
from tests.support import eventually
from ttp_lab.observe.outlets import TOKEN_VARIABLE
from ttp_lab.sim.fabric import SimFabric
from ttp_topologies.load import load

CABLE = "leaf1:5-spine1:2"


def news_of(served):
    return json.loads(served.http("GET", "/api/frames").text)


def catch_up(page, served):
    """Returns once the page has shown all that the controller has now."""
    news = news_of(served)

    def is_beyond(request):
        found = re.search(rf"session={news['session']}&count=(\d+)", request.url)
        return bool(found) and int(found[1]) > news["count"]

    page.wait_for_event("request", is_beyond)


def test_the_page_follows_traffic_and_its_jobs_and_says_when_the_controller_has_gone(page):
    with served_fabric(SHAPE, lanes=1) as served:
        show(page, served.url)
        await_text(page, "h1", "No TTP link is sending")
        assert not page.is_visible("#incast")
        served.ask("declare", job="train", phases=[[{"src": "h7", "dst": "h4", "bytes": 10**6}]])
        served.send([1, 3, 6, 7], [0, 0, 0, 4])
        await_text(page, "h1", "4 TTP links are sending")
        assert ["h7 → h4 (VC 2)", "train"] in [row[:2] for row in rows_of(page, ".flows")]
        page.click(".flows button:text-is('h3 → h0 (VC 2)')")
        assert rows_of(page, ".path")[2][0] == "leaf0 → h0"
        page.select_option("#cable", "h0:1-leaf0:1")
        assert sorted(row[:2] for row in rows_of(page, ".links")) == [
            [f"h{n} → h0 (VC 2)", "incast"] for n in (1, 3, 6)
        ]
    await_text(page, "h1", "does not answer")


def test_a_paused_page_keeps_the_picture_and_the_words_of_its_moment(page, served):
    def state():
        texts = [page.inner_text(part) for part in ("h1", "#clock", "#panes")]
        return texts, page.input_value("#slider"), painted(page, "lines")

    served.send([3], [0])
    show(page, served.url)
    await_text(page, "h1", "1 TTP link is sending")
    page.click("#play")
    page.wait_for_url(re.compile("time_s="))
    paused, address = state(), page.url
    page.select_option("#routing", "ecmp")
    await_text(page, "#message", "routing is ecmp")
    catch_up(page, served)
    assert (state(), page.inner_text("h2")) == (paused, "adaptive")
    page.click("#play")
    await_text(page, "h2", "ecmp")
    await_text(page, "li", "routing is ecmp: the operator chose it")
    page.goto("about:blank")
    show(page, address)
    await_text(page, "h2", "adaptive")
    assert [page.inner_text(part) for part in ("h1", "#clock")] == paused[0][:2]


def test_a_cut_cable_stays_chosen_and_down_through_a_restart_and_another_fabric_has_none_chosen(page, served):
    show(page, served.url)
    page.select_option("#cable", CABLE)
    served.cut("leaf0-spine0")
    served.cut(CABLE)
    served.wait(10)
    await_text(page, "h1", f"Cable {CABLE} is down")
    served.restart()
    served.wait(10)
    catch_up(page, served)
    await_text(page, "h1", f"Cable {CABLE} is down")
    assert (page.input_value("#cable"), broken_lines(page), page.inner_text("#message")) == (CABLE, 2, "")
    assert [cable["state"] for cable in served.ask("status")["troubled_cables"]] == ["down"] * 2
    served.restart(SimFabric.booted(load("leaf-spine:leaves=2,spines=1,hosts=1,rate=20M")))
    await_text(page, "#about", "3 of 3 switches")
    assert (page.input_value("#cable"), broken_lines(page)) == ("", 0)


def test_a_move_from_a_cut_cable_is_put_down_to_the_cut(page):
    with served_fabric(SHAPE, lanes=1) as served:
        served.send([3], [0])
        show(page, served.url)
        await_text(page, "h1", "1 TTP link is sending")
        spine = served.ask("trace", src="h3", dst="h0")["links"][0]["hops"][1]["switch"]
        served.cut(f"leaf1-{spine}")
        served.wait(5)
        await_text(
            page,
            "li",
            re.compile(rf"h3 → h0 .* its leaf failed over; cable leaf1:\d-{spine}:2 on its old path"),
        )
        assert "queue" not in page.inner_text(".log")


def test_an_overload_shows_its_drops_only_while_they_are_recent_and_no_rate_above_the_cables(page):
    with served_fabric(SHAPE.replace("buffer=32", "buffer=4"), lanes=1, cc="fixed") as served:
        show(page, served.url)
        served.send([1, 2, 3, 4, 6, 7], 0, 3_000_000, seconds=0.1)
        eventually(lambda: served.wait(0.3) or drops_drawn(page), PATIENCE_S, 0.25)
        frames = news_of(served)["frames"]
        assert 15e6 < max(sum(frame["goodput_bps"]) for frame in frames) <= 20e6 + 1
        served.do(lambda: served.fabric.run_until(lambda: not served.traffic.is_running, 600))
        served.wait(1)
        served.restart()
        served.wait(1)
        served.ask("status")
        catch_up(page, served)
        frames = news_of(served)["frames"]
        assert not any(frame[key][1] for frame in frames for key in ("dropped_frames", "discarded_frames"))
        assert drops_drawn(page) == 0
        assert served.ask("status")["drops"][0]["reason"] == "queue_full"


def test_a_token_works_as_it_is_written_and_leaves_the_address(page, monkeypatch):
    token = "a+b/c=&d%41#"
    monkeypatch.setenv(TOKEN_VARIABLE, token)
    with served_fabric(SHAPE) as served:
        show(page, served.url)
        for given, answer in (
            ("", "needs its token. Add #token="),
            ("wrong", "not this controller's token. Add"),
        ):
            page.evaluate("(given) => given && (location.hash = `token=${given}`)", given)
            page.select_option("#routing", "ecmp")
            await_text(page, "#message", answer)
            page.wait_for_function("() => document.getElementById('routing').value === 'adaptive'")
        page.goto("about:blank")
        show(page, f"{served.url}#token={token}")
        page.select_option("#routing", "ecmp")
        await_text(page, "#message", "routing is ecmp")
        assert "token" not in page.evaluate("location.href")


def test_a_page_from_elsewhere_cannot_switch_the_routing(browser, served):
    with served_fabric(SHAPE) as elsewhere, browser.new_page() as page:
        page.goto(f"{elsewhere.url}healthz")
        outcomes = page.evaluate(
            """async (url) => {
              const order = { method: "POST", mode: "no-cors", body: '{"routing": "ecmp"}' };
              const tries = [fetch(`${url}api/token`), fetch(`${url}api/routing`, order)];
              return (await Promise.allSettled(tries)).map((each) => each.status);
            }""",
            served.url,
        )
    assert outcomes[0] == "rejected"
    assert served.ask("status")["routing"] == "adaptive"
