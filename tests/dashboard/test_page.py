"""Replays, in each browser."""

import functools
import itertools
import json
import math
import re
from pathlib import Path

import pytest

from tests.dashboard.reading import (
    as_on_the_page,
    await_text,
    broken_lines,
    drops_drawn,
    figures_of,
    painted,
    pixels,
    rows_of,
    show,
    words_on,
)
from tests.scenario.command import ttpfabric
from ttp_input.units import format_time
from ttp_lab import api
from ttp_lab.dashboard import page as pages
from ttp_lab.dashboard.page import join_replays, read_replay, write_replay

MARKUP = '</script><img src=x onerror="document.title=1">{{script}}'
CASES = Path(__file__).with_name("cases")
BAD_DAY = Path(__file__).parents[2] / "examples" / "bad-day.toml"
ONE_PAIR = {"topology": "leaf-spine:leaves=2,spines=2,hosts=1", "size": "20MB"}


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """Runs a workload once for all tests and browsers. Gives its replay and its result."""

    @functools.cache
    def run(workload, **options):
        folder = tmp_path_factory.mktemp("run")
        return folder / "replay.html", api.run(workload, out=folder, **options)

    return run


@pytest.fixture(scope="session")
def both(recorded, tmp_path_factory):
    options = {"topology": "fat-tree:k=4", "size": "400KB", "steps": 2, "lanes": 1}
    runs = {routing: recorded("incast", routing=routing, **options) for routing in ("ecmp", "adaptive")}
    path = join_replays(tmp_path_factory.mktemp("both"), {routing: run[0] for routing, run in runs.items()})
    return path, [result for _, result in runs.values()]


def choose_event(page, text, number=0):
    page.locator(".log li", has_text=text).nth(number).click()


def test_a_replay_is_one_file_that_says_what_routing_did(page, both):
    path, results = both
    show(page, path)
    ecmp, adaptive = (result.labels()["bystander"].goodput_bps for result in results)
    assert f"bystander flows got {adaptive / ecmp:.2f}" in page.inner_text("h1")
    assert page.locator("h2").all_inner_texts() == ["ecmp", "adaptive"]
    assert figures_of(page)["last step"] == as_on_the_page(format_time(results[0].steps[-1].completion_s))
    assert page.evaluate("performance.getEntriesByType('resource').length") == 0
    assert min(pixels(page, group) for group in ("group0", "group1")) > 200
    page.select_option("#colouring", "load")
    assert pixels(page, "group1") == 0
    assert pixels(page, "load2") > 200


def test_a_sentence_names_the_cable_that_the_bystanders_share_and_the_map_points_at_it(page, both):
    show(page, both[0])
    sentence = page.locator(".shared").first.inner_text()
    found = re.fullmatch(
        r"(\d) bystanders? shares? (\w+) → (\w+)(?: with (\d) incast flows?)?\. .*", sentence
    )
    places = {each["text"]: (each["x"], each["y"]) for each in painted(page, "texts")}
    ends = places[found[2]], places[found[3]]
    assert sum(math.dist(places["shared"], end) for end in ends) < math.dist(*ends) + 60
    page.locator(".shared button").first.click()
    labels = [row[1] for row in rows_of(page, ".links")]
    assert (labels.count("bystander"), labels.count("incast")) == (int(found[1]), int(found[4] or 0))


def test_the_keyboard_moves_through_time_and_follows_a_move_to_its_path(page, both):
    show(page, both[0])
    page.press("#slider", "End")
    times_s = [result.steps[-1].completion_s for result in both[1]]
    finished = [text.startswith("finished this step") for text in page.locator(".idle").all_inner_texts()]
    assert finished == [time_s < max(times_s) for time_s in times_s]
    page.press("#slider", "Home")
    assert page.inner_text("#clock") == "step 1, 0"
    page.locator(".moves").last.focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    for _ in range(50):
        if move := re.search(r"(h\d+ → h\d+ \(VC 2\)) now takes (.+?): \w+", page.inner_text("li:focus")):
            break
        page.keyboard.press("ArrowDown")
    assert page.input_value("#link") == move[1]
    assert [hop.split()[0] for hop, *_ in rows_of(page, ".pane:last-child .path")] == move[2].split()
    page.keyboard.press("Escape")
    assert page.input_value("#link") == ""


def test_a_move_is_put_down_to_a_cut_only_if_the_link_was_on_that_cable(page, recorded):
    show(page, recorded(BAD_DAY, lanes=1)[0])
    texts = page.locator(".log li").all_inner_texts()
    fled = [
        re.search(r"(h\d+ → h\d+ \(VC 2\)) now .*failed over; cable (\S+) on its", text) for text in texts
    ]
    assert any(fled)
    assert not any(
        "cable" in text for text, found in zip(texts, fled, strict=True) if "now takes" in text and not found
    )
    hit = set()
    for number, text in enumerate(text for text in texts if "is cut" in text):
        choose_event(page, "is cut", number)
        rows = rows_of(page, ".links")
        assert rows, "the example's faults should hit traffic"
        hit |= {(link, text.split()[-3]) for link, _, evidence in rows if evidence.startswith("fled")}
    assert hit == {found.groups() for found in fled if found}


def test_a_cable_is_drawn_as_it_is_at_the_cursor_and_drops_add_up_to_the_figure(page, recorded):
    path, result = recorded(BAD_DAY)
    show(page, path)
    for text, is_cut in (("is mended", False), ("is cut", True), ("is mended", False)):
        choose_event(page, text)
        assert (broken_lines(page), "cut" in words_on(page)) == (is_cut, is_cut)
        assert page.inner_text(".cables h3").endswith("is cut") == is_cut
        assert ("fault" if is_cut else "repair") in page.inner_text("li:focus")
    assert any(line["width"] > 12 for line in painted(page, "lines")), (
        "a chosen cable is outlined, not dashed"
    )
    for fault in ("is cut", "loses 1%"):
        choose_event(page, fault)
        assert rows_of(page, ".links")
    page.press("#slider", "End")
    assert drops_drawn(page) == int(figures_of(page)["dropped"]) == result.measured.frames.dropped > 0


def test_a_comparison_opens_with_the_terminals_ranking_and_says_what_it_left_out(page, tmp_path, capsys):
    options = "--routing", "ecmp,adaptive,flowlet", "--seeds", 5, "--size", "200KB", "--out", tmp_path
    outcome = ttpfabric(capsys, "compare", "permutation", "--topology", "fat-tree:k=4", *options)
    show(page, tmp_path / "replay.html")
    terminal = " ".join(as_on_the_page(outcome.out).split())
    rows = rows_of(page, "#ranking")
    assert (len(rows), rows[0][0]) == (3, "adaptive")
    assert " ".join(itertools.chain(*rows)) in terminal
    assert page.inner_text("h1").startswith(
        f"routing=adaptive was fastest: {rows[0][1]} in the mean of 5 seeds"
    )
    assert page.inner_text("h1") in terminal
    assert page.locator(".choice option:checked").all_inner_texts() == [
        f"routing={row[0]} seed=1" for row in rows[:2]
    ]
    assert "12 of the 15 runs" in page.inner_text("#omitted")
    assert "12 of the 15 runs" in outcome.err


def test_what_is_said_of_reordering_is_true_of_both_panes(page, recorded, tmp_path):
    runs = {r: recorded("permutation", size="200KB", routing=r) for r in ("ecmp", "adaptive", "spray")}
    show(page, join_replays(tmp_path, {routing: run[0] for routing, run in runs.items()}))
    left, right = page.locator(".choice").all()
    right.select_option(label="adaptive")
    assert page.inner_text("h1").endswith("No frame was reordered.")
    left.select_option(label="spray")
    assert (
        f"{runs['spray'][1].measured.frames.reordered:,} with spray, and 0 with adaptive"
        in page.inner_text("h1")
    )


def test_the_last_flow_is_the_results_and_the_table_leads_to_its_path_by_keyboard(page, recorded):
    path, _ = recorded("alltoall", topology="fat-tree:k=6", size="4KB", lanes=1)
    flows = json.loads(path.with_name("result.json").read_text())["flows"]
    last_s = max(flow["end_s"] for flow in flows)
    lasts = [f"{flow['src']} → {flow['dst']} (VC 2)" for flow in flows if flow["end_s"] == last_s]
    show(page, path)
    assert any(
        f"{last} finished last" in page.inner_text(".verdict")
        or f"{last}, which" in page.inner_text(".verdict")
        for last in lasts
    )
    page.press(".flows th button:text-is('end')", "Enter")
    name, *_, end, _ = rows_of(page, ".flows")[0]
    assert (name in lasts, end) == (True, as_on_the_page(format_time(last_s)))
    page.keyboard.press("Enter")
    assert rows_of(page, ".flows")[0][-2] == as_on_the_page(format_time(min(flow["end_s"] for flow in flows)))
    for key in ("Enter", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert page.input_value("#link") == name
    assert rows_of(page, ".path")[-1][0].endswith(f"→ {name.split()[2]}")
    page.press(".path td button", "Enter")
    assert page.input_value("#cable").startswith(f"{rows_of(page, '.path')[0][0].split()[0]}:")
    page.fill(".flows input", "h7")
    assert page.inner_text(".flows .range") == "1 to 10 of 106"


def test_a_failed_run_says_so_and_why(page, recorded):
    show(page, recorded(CASES / "dead-host.toml")[0])
    assert re.match(r"adaptive failed: .*h3", page.inner_text("h1"))
    assert re.search(r"h3.* was down, .*never finished", page.inner_text(".verdict"))
    assert "finished last" not in page.inner_text("body")
    assert figures_of(page)["last step"] == "failed"
    assert [row[4] for row in rows_of(page, ".flows")].count("unfinished") == 2


def test_a_stopped_run_says_so(page, recorded):
    show(page, recorded("permutation", until="30us")[0])
    assert "was stopped after 30 µs" in page.inner_text("h1")


def distance_to_line(point, start, end):
    along = [b - a for a, b in zip(start, end, strict=True)]
    share = sum((p - a) * d for p, a, d in zip(point, start, along, strict=True)) / math.hypot(*along) ** 2
    return math.dist(point, [a + min(max(share, 0), 1) * d for a, d in zip(start, along, strict=True)])


@pytest.mark.parametrize("case", ["torus", "ring"])
def test_a_graph_without_tiers_can_be_traced_and_no_disc_covers_a_name(page, recorded, case):
    path, result = recorded("incast", topology=str(CASES / f"{case}.toml"), size="300KB", lanes=1, cc="fixed")
    topology = result.scenario.topology
    show(page, path)
    names = {each["text"]: each for each in painted(page, "texts") if each["text"] in topology.ports}
    assert names.keys() == topology.ports.keys()
    places = {name: (each["x"], each["y"]) for name, each in names.items()}
    for cable in map(topology.cables.__getitem__, topology.fabric_cables):
        others = set(topology.switches) - {cable.a, cable.b}
        assert min(distance_to_line(places[other], places[cable.a], places[cable.b]) for other in others) > 20
    discs = painted(page, "discs")
    assert discs
    for disc, name in itertools.product(discs, names.values()):
        apart = abs(disc["x"] - name["x"]) - name["width"] / 2, abs(disc["y"] - name["y"]) - 6
        assert max(apart) >= disc["radius"]


def test_a_links_queues_are_shown_with_their_age(page, recorded):
    show(page, recorded("permutation", lanes=1, **ONE_PAIR)[0])
    page.select_option("#link", index=1)
    ages_us = []
    for stop in ("210", "211"):
        page.fill("#slider", stop)
        ages_us.append(float(re.search(r"as reported ([\d.]+) µs ago", page.inner_text(".path .note"))[1]))
    assert 3 < ages_us[1] - ages_us[0] < 5  # one 400th of 1.7 ms
    page.press("#slider", "Home")
    assert "No report" in page.inner_text(".path .note")


def test_runs_of_one_workload_are_paired_and_lanes_are_shown_on_all_the_paths_seen(
    page, both, recorded, tmp_path
):
    runs = read_replay(both[0]) + [
        read_replay(recorded("permutation", lanes=n, **ONE_PAIR)[0])[0] for n in (1, "auto")
    ]
    assert "move" not in [event["kind"] for event in runs[-1]["events"]]
    show(page, write_replay(tmp_path, runs))
    choices = page.locator(".choice").all()
    assert [choice.input_value() for choice in choices] == ["0", "1"]
    choices[1].select_option(index=3)
    assert choices[0].input_value() == "2"
    page.select_option("#link", index=1)
    page.fill("#slider", "350")
    assert "spread over lanes (2 seen)" in page.locator(".path h3").last.inner_text()
    assert sorted(row[1].split()[1] for row in rows_of(page, ".pane:last-child .path")) == [
        "spine0",
        "spine1",
    ]
    strands = [
        sum(
            line["width"] < 4 and line["width"] == pytest.approx(width)
            for line in painted(page, "lines", canvas)
        )
        for canvas, width in ((".fabric", 3.6), (".pane:last-child .fabric", 2.52))
    ]
    assert strands == [4, 8]


def test_servers_and_rails_are_drawn(page, recorded):
    show(page, recorded("permutation", topology="rail:servers=4,gpus=4", size="50KB")[0])
    places = {each["text"]: each["x"] for each in painted(page, "texts")}
    assert sorted(range(16), key=lambda host: places[f"h{host}"]) == list(range(16))
    assert all(abs(places[f"rail {rail}"] - places[f"leaf{rail}"]) < 50 for rail in range(4))
    assert pixels(page, "page") > 4 * 3000


def test_a_training_job_has_a_timeline_that_agrees_with_its_result(page, recorded):
    job = "training:model=llama3-8b,tp=2,pp=2,dp=2,layers=2,microbatches=2"
    path, result = recorded(job, topology="rail:servers=4,gpus=2", shrink=1024)
    ((name, (iteration,)),) = result.jobs.items()
    show(page, path)
    assert words_on(page, ".ranks canvas") == [f"rank {rank}" for rank in range(8)]
    assert min(pixels(page, colour, ".ranks canvas") for colour in ("quiet", "load1", "group0")) > 100
    assert as_on_the_page(
        f"took {format_time(iteration.time_s)}: {format_time(iteration.compute_s)} of"
    ) in page.inner_text(".iteration")
    table = result.timeline(name)
    longest = (
        (table["end_s"] - table["start_s"]) * table["critical"] * (table["kind"] == "compute")
    ).argmax()
    time_s = (table["start_s"][longest] + table["end_s"][longest]) / 2
    page.evaluate("(time) => (location.hash = `step=1&time_s=${time}`)", float(time_s))
    await_text(page, "#clock", as_on_the_page(format_time(time_s)))
    computing = (table["kind"] == "compute") & (table["start_s"] <= time_s) & (time_s <= table["end_s"])
    assert "pp receive on" in page.inner_text(".now")
    assert f"compute on {len(set(table['rank'][computing]))} rank" in page.inner_text(".now")
    assert (
        f"compute on rank {table['rank'][longest]} (" in page.inner_text(".now").partition("critical path")[2]
    )


def test_paused_cables_are_drawn_and_listed(page, recorded):
    show(page, recorded("incast", size="1MB", flow_control="pfc", cc="fixed", lanes=1, buffer=64)[0])
    page.fill("#slider", "60")
    assert pixels(page, "pause") > 40
    assert "paused" in page.inner_text("#legend")
    page.click(".cables th button:text-is('paused')")
    _, load, _, paused, _ = rows_of(page, ".cables")[0]
    assert 50 < int(paused[:-1]) <= 102 - int(load[:-1])


def test_the_address_brings_back_the_runs_the_time_and_the_choice(page, both):
    def state():
        return page.inner_text("#clock"), page.inner_text("#panes"), painted(page, "texts")

    show(page, both[0])
    page.select_option("#colouring", "load")
    page.locator(".pane").last.locator("li", has_text="now takes").nth(2).click()
    page.select_option("#cable", index=20)
    page.wait_for_url(re.compile("cable="))
    address, before = page.url, state()
    page.goto("about:blank")
    show(page, address)
    assert state() == before
    page.evaluate("location.hash = 'step=9&time_s=x&runs=7-a&link=nobody&cable=__proto__&event=0.x'")
    await_text(page, "#clock", "step 2")
    assert page.input_value("#link") == page.input_value("#cable") == ""


def test_play_moves_the_clock(page, both):
    show(page, both[0])
    page.press("#slider", "Home")
    assert page.input_value("#slider") == "0"
    page.press("#play", "Enter")
    await_text(page, "#clock", re.compile(r"\d\d(\.\d+)? µs"))
    assert int(page.input_value("#slider")) > 0


def test_the_theme_can_be_chosen(page, both):
    show(page, both[0])
    for theme, is_light in (("dark", False), ("light", True)):
        page.select_option("#theme", theme)
        brightness = int(
            re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]
        )
        assert (brightness > 128) == is_light
        assert pixels(page, "group1") > 200


def test_users_text_stays_text_and_within_the_page_however_long(page, both, tmp_path):
    ecmp, adaptive = read_replay(both[0])
    text = MARKUP + "W" * 200
    event = {"step": 0, "time_s": 0, "kind": MARKUP, "text": text}
    odd = ecmp | {
        "title": text,
        "about": text,
        "groups": [text, "b"],
        "flow_labels": [text, "b"],
        "events": [event],
    }
    odd["scores"] = {text: ecmp["scores"]["incast"]}
    show(page, write_replay(tmp_path, [ecmp, adaptive, odd | {"seed": 9}]))
    page.locator(".choice").first.select_option(index=2)
    assert MARKUP in page.inner_text("h1")
    assert MARKUP in page.locator(".log").first.inner_text()
    assert (page.locator("img").count(), page.title()) == (0, "ttpfabric")
    overflows = (
        "[...document.querySelectorAll('html, .pane')].map((each) => each.scrollWidth - each.clientWidth)"
    )
    assert page.evaluate(overflows) == [0, 0, 0]


def test_a_recording_of_another_version_is_not_drawn(browser, both, tmp_path, monkeypatch):
    runs = read_replay(both[0])
    monkeypatch.setattr(pages, "FORMAT_VERSION", 3)
    with browser.new_page() as page:
        page.goto(write_replay(tmp_path, runs).as_uri())
        await_text(page, "h1", "format is version 3")
        assert page.locator(".pane").count() == 0


def test_a_large_fabric_has_folded_pods_which_open_for_what_is_chosen(page, recorded):
    def hosts_named():
        return len([word for word in words_on(page) if re.fullmatch(r"h\d+", word)])

    show(page, recorded("permutation", topology="fat-tree:k=10", size="20KB", lanes=1)[0])
    pods = [f"pod {number}" for number in range(10)]
    assert [word for word in words_on(page) if word.startswith("pod")] == pods
    assert len({str(line["ends"]) for line in painted(page, "lines")}) == 10 * 5
    label = next(each for each in painted(page, "texts") if each["text"] == "pod 3")
    page.click(".fabric", position={"x": label["x"], "y": label["y"]})
    assert (page.input_value("#unfolded"), "pod 3" in words_on(page)) == ("pod 3", False)
    page.keyboard.press("Escape")
    page.select_option("#link", index=1)
    assert ("pod 0" in words_on(page), hosts_named()) == (False, 2)
    whole = painted(page, "texts")
    page.press(".fabric", "+")
    assert painted(page, "texts") != whole
    page.press(".fabric", "-")
    assert painted(page, "texts") == whole
