import re

import pytest

from tests.dashboard.served import SHAPE, served_fabric
from ttp_lab import api
from ttp_lab.dashboard import page as pages
from ttp_lab.dashboard.page import join_replays, read_replay, write_replay

MARKUP = '</script><img src=x onerror="document.title=1">{{script}}'
#: How many of the first canvas's pixels have exactly the colour of one of the style sheet's variables.
PIXELS = """(name) => {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = `var(--${name})`;
  const [r, g, b] = getComputedStyle(probe).color.match(/\\d+/g).map(Number);
  const canvas = document.querySelector(".fabric");
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let found = 0;
  for (let n = 0; n < data.length; n += 4)
    found += data[n] === r && data[n + 1] === g && data[n + 2] === b && data[n + 3] === 255;
  return found;
}"""


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    folder = tmp_path_factory.mktemp("both")
    options = {"topology": "fat-tree:k=4", "size": "400KB", "steps": 2, "lanes": 1}
    results = {r: api.run("incast", out=folder / r, routing=r, **options) for r in ("ecmp", "adaptive")}
    return join_replays(folder, {routing: folder / routing for routing in results}), results


def show(page, place):
    page.goto(place if isinstance(place, str) else place.as_uri())
    page.wait_for_selector("body[data-ready]")


def test_a_replay_is_one_file_that_says_what_routing_did(page, both):
    path, results = both
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    show(page, path)
    ecmp, adaptive = (result.labels()["bystander"].goodput_bps for result in results.values())
    assert f"bystander flows got {adaptive / ecmp:.1f}" in page.inner_text("h1")
    assert page.locator("h2").all_inner_texts() == ["ecmp", "adaptive"]
    assert fetched == [path.as_uri()]
    assert min(page.evaluate(PIXELS, group) for group in ("group0", "group1")) > 200
    page.select_option("#colouring", "load")
    assert page.evaluate(PIXELS, "group1") == 0
    assert page.evaluate(PIXELS, "load2") > 200


def test_the_keyboard_moves_through_time_and_follows_a_move_to_its_path(page, both):
    show(page, both[0])
    page.press("#slider", "End")
    times_s = [result.steps[-1].completion_s for result in both[1].values()]
    finished = [text.startswith("finished this step") for text in page.locator(".idle").all_inner_texts()]
    assert finished == [time_s < max(times_s) for time_s in times_s]
    page.press("#slider", "Home")
    assert page.inner_text("#clock") == "step 1, 0"
    pane = page.locator(".pane").last
    pane.locator(".moves").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    for _ in range(50):
        if move := re.search(r"(h\d+ → h\d+ \(VC 2\)) now takes (.+?): \w+", page.inner_text("li:focus")):
            break
        page.keyboard.press("ArrowDown")
    assert page.input_value("#link") == move[1]
    hops = pane.locator("td:first-child").all_inner_texts()
    assert [hop.split()[0] for hop in hops] == [*move[2].split(), "all"]
    page.keyboard.press("Escape")
    assert page.input_value("#link") == ""


def test_runs_of_one_workload_are_paired_and_lanes_are_shown_on_all_the_paths_seen(page, both, tmp_path):
    options = {"topology": "leaf-spine:leaves=2,spines=2,hosts=1", "size": "20MB"}
    for lanes in ("1", "auto"):
        api.run("permutation", out=tmp_path / lanes, lanes=lanes, **options)
    runs = read_replay(both[0]) + read_replay(tmp_path / "1") + read_replay(tmp_path / "auto")
    assert "move" not in [event["kind"] for event in runs[-1]["events"]]
    show(page, write_replay(tmp_path, runs))
    choices = page.locator(".choice").all()
    assert [choice.input_value() for choice in choices] == ["0", "1"]
    choices[1].select_option(index=3)
    assert choices[0].input_value() == "2"
    page.select_option("#link", index=1)
    page.fill("#slider", "350")
    one, many = page.locator(".pane").all()
    assert "spread over lanes (2 seen)" in many.locator(".details h3").inner_text()
    paths = many.locator("td:nth-child(2)").all_inner_texts()
    assert sorted(path.split()[1] for path in paths) == ["spine0", "spine1"]
    assert one.locator("td:first-child").last.inner_text() == "all"


def test_play_moves_the_clock(page, both):
    show(page, both[0])
    page.press("#slider", "Home")
    assert page.input_value("#slider") == "0"
    page.press("#play", "Enter")
    page.locator("#clock", has_text=re.compile(r"\d\d µs")).wait_for()
    assert int(page.input_value("#slider")) > 0


def test_dark_follows_the_system_and_can_be_overruled(page, both):
    def brightness():
        return int(re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])

    page.emulate_media(color_scheme="dark")
    show(page, both[0])
    assert brightness() < 50
    assert page.evaluate(PIXELS, "group1") > 200
    page.select_option("#theme", "light")
    assert brightness() > 200
    assert page.evaluate(PIXELS, "group1") > 200


def test_users_text_stays_text_and_any_run_can_be_chosen(page, both, tmp_path):
    ecmp, adaptive = read_replay(both[0])
    event = {"step": 0, "time_s": 0, "kind": MARKUP, "text": MARKUP}
    odd = ecmp | {"title": MARKUP, "about": MARKUP, "groups": [MARKUP, "b"], "events": [event], "seed": 9}
    show(page, write_replay(tmp_path, [ecmp, adaptive, odd]))
    page.locator(".choice").last.select_option(index=2)
    assert MARKUP in page.inner_text("h1")
    assert MARKUP in page.locator(".log").last.inner_text()
    assert (page.locator("img").count(), page.title()) == (0, "ttpfabric")


def test_a_recording_of_another_version_is_not_drawn(browser, both, tmp_path, monkeypatch):
    runs = read_replay(both[0])
    monkeypatch.setattr(pages, "FORMAT_VERSION", 2)
    with browser.new_page() as page:
        page.goto(write_replay(tmp_path, runs).as_uri())
        page.locator("h1", has_text="format is version 2").wait_for(timeout=120_000)
        assert page.locator(".pane").count() == 0


def test_a_large_fabric_with_a_fault_is_drawn_and_zooms(page, tmp_path):
    faults = [{"kind": "cable_down", "cable": "busiest", "at": "20%"}]
    api.run("permutation", out=tmp_path, topology="fat-tree:k=8", size="50KB", faults=faults)
    show(page, tmp_path / "replay.html")
    page.click("li:has-text('is cut')")
    page.press("#slider", "PageUp")
    assert page.evaluate(PIXELS, "drop") > 20
    picture = "document.querySelector('.fabric').toDataURL()"
    whole = page.evaluate(picture)
    page.press(".fabric", "+")
    assert page.evaluate(picture) != whole
    page.press(".fabric", "-")
    assert page.evaluate(picture) == whole


def test_the_live_page_follows_traffic_switches_routing_and_says_when_the_controller_has_gone(page):
    with served_fabric(SHAPE, lanes=1) as served:
        show(page, served.url)
        page.locator("h1", has_text="No TTP link is sending").wait_for()
        assert not page.is_visible("#incast")
        served.send([1, 3, 6, 7], [0, 0, 0, 4])
        page.locator("h1", has_text="4 TTP links are sending").wait_for()
        page.select_option("#link", label="h3 → h0 (VC 2), incast")
        assert page.locator("td:first-child").all_inner_texts()[2] == "leaf0 → h0"
        page.select_option("#routing", "ecmp")
        page.locator("li", has_text="routing is ecmp: the operator chose it").wait_for()
        assert served.controller.view.options.routing == "ecmp"
    page.locator("h1", has_text="does not answer").wait_for()


def test_a_page_from_elsewhere_cannot_switch_the_routing(page, served):
    with served_fabric(SHAPE) as elsewhere:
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
