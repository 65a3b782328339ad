import base64
import json

import numpy as np
import pytest

from tests.scenario.command import ttpfabric
from ttp_input.errors import InputError
from ttp_lab import api
from ttp_lab.dashboard import page, recorder
from ttp_lab.dashboard.moves import REASONS
from ttp_lab.dashboard.page import read_replay
from ttp_lab.observe.ledger import Ledger
from ttp_lab.results.path_records import path_table
from ttp_lab.runner.targets import prepare
from ttp_lab.sim.fabric import SimFabric
from ttp_lab.sim.target import Experiment

INCAST = {"topology": "fat-tree:k=4", "size": "400KB", "steps": 2, "seed": 1}


@pytest.fixture(scope="module")
def incast(tmp_path_factory):
    folder = tmp_path_factory.mktemp("incast")
    result = api.run("incast", out=folder, **INCAST)
    return result, read_replay(folder)[0], folder


def recorded_bytes(run):
    return sum(np.array(frame["goodput_bps"]) * frame["span_s"] / 8 for frame in run["frames"])


def delivered_bytes(result):
    return np.bincount(result.scenario.flows.label, result.measured.delivered_bytes.sum(axis=0))


def test_watching_does_not_change_the_result(incast):
    watched, plain = incast[0].measured, api.run("incast", **INCAST).measured
    assert np.array_equal(watched.end_s, plain.end_s)
    assert (watched.frames, watched.moves) == (plain.frames, plain.moves)


def test_goodput_over_time_adds_up_to_what_was_delivered(incast):
    result, run, _ = incast
    assert recorded_bytes(run) == pytest.approx(delivered_bytes(result), rel=1e-6)
    assert run["steps_s"] == pytest.approx([step.completion_s for step in result.steps])


def test_every_path_leads_cable_by_cable_from_the_senders_leaf_to_the_receiver(incast):
    result, run, _ = incast
    seen = set()
    for link, path in (each for frame in run["frames"] for each in frame["paths"].items()):
        src, dst, *_ = run["links"][int(link)]
        here = result.scenario.topology.ports[src][1].peer
        for direction in path[::3]:
            ends = run["cables"][direction // 2][0:4:2]
            assert ends[direction % 2] == here
            here = ends[1 - direction % 2]
        assert here == dst
        seen.add(link)
    assert len(seen) == len(run["links"]) == 11


def test_the_victims_cable_is_full_and_its_way_back_is_not(incast):
    result, run, _ = incast
    cable = result.scenario.topology.ports[f"h{result.scenario.flows.dst[0]}"][1].cable
    loads = np.array([list(base64.b64decode(frame["load"])) for frame in run["frames"]])
    assert 95 <= loads[:, 2 * cable + 1].max() <= 100
    assert 0 < loads[:, 2 * cable].max() < 15


def test_the_last_steps_p99_lies_among_those_of_its_frames(incast):
    result, run, _ = incast
    over_time = [frame["p99_s"][0] for frame in run["frames"] if frame["step"] == 1 and frame["p99_s"][0]]
    assert min(over_time) <= result.labels()["incast"].p99_round_trip_s <= max(over_time)


def test_a_long_run_is_thinned_to_a_bound_and_loses_no_byte(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "MOST_MOMENTS", 20)
    result = api.run("incast", out=tmp_path, topology="fat-tree:k=4", size="20KB", steps=45, pause="100us")
    run = read_replay(tmp_path)[0]
    assert 10 <= len(run["frames"]) <= 20
    assert recorded_bytes(run) == pytest.approx(delivered_bytes(result), rel=1e-6)


def test_rates_are_kept_of_the_links_that_carry_most(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "MOST_LINKS", 3)
    api.run("incast", out=tmp_path, topology="fat-tree:k=4", size="20KB")
    run = read_replay(tmp_path)[0]
    assert [run["groups"][link[3]] for link in run["links"]] == ["bystander"] * 3 + ["incast"] * 8
    assert len(base64.b64decode(run["frames"][0]["link_load"])) == 3


@pytest.mark.parametrize(
    "options",
    [
        {"cc": "fixed", "buffer": 16},
        {"cc": "fixed", "buffer": 16, "trimming": True},
        {"cc": "fixed", "buffer": 16, "faults": [{"kind": "switch_reboot", "switch": "leaf0", "at": "50%"}]},
        {
            "routing": "spray",
            "faults": [{"kind": "cable_lossy", "cable": "busiest", "at": "10%", "loss": "5%"}],
        },
    ],
)
def test_the_drops_of_all_frames_add_up_to_the_results(tmp_path, options):
    result = api.run("incast", out=tmp_path, topology="fat-tree:k=4", size="100KB", steps=2, **options)
    frames = read_replay(tmp_path)[0]["frames"]
    drops = [
        count for frame in frames for key in ("dropped_frames", "discarded_frames") for count in frame[key][1]
    ]
    assert min(drops) > 0
    assert sum(drops) == result.measured.frames.dropped
    if options.keys() == {"cc", "buffer"}:
        assert not any(frame["discarded_frames"][1] for frame in frames), "full queues are at ports"


@pytest.mark.parametrize("options", [{"lanes": 1}, {"topology": "fat-tree:k=4,planes=2"}])
def test_reports_decoded_in_bulk_are_those_that_the_controllers_decode(options):
    scenario = prepare("permutation", **{"topology": "fat-tree:k=4", "size": "2MB", **options})
    fabric, watcher = SimFabric(scenario), recorder.Recorder(scenario)
    ledgers = [Ledger(plane.controller) for plane in fabric.planes]
    Experiment(fabric, watcher).run()
    fabric.run_for(0.01)
    heard = path_table([each for ledger in ledgers for each in ledger.path_records(0)], scenario.topology, 0)

    def rows(table):
        return sorted(zip(*(table[name].tolist() for name in ("link", "lane", "move", "hops")), strict=True))

    assert len(heard) > 16
    assert rows(watcher.reports()) == rows(heard)


def test_reports_are_thinned_to_a_bound_and_every_link_keeps_some(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "MOST_REPORTS", 60)
    api.run("permutation", out=tmp_path, size="1MB", steps=6, lanes=1)
    run = read_replay(tmp_path)[0]
    assert run["reports"]["shape"][0] <= 60
    assert len({link for frame in run["frames"] for link in frame["paths"]}) == len(run["links"])


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_moves_have_the_causes_that_the_switches_counted(tmp_path, seed):
    faults = [{"kind": "cable_flap", "cable": "busiest", "at": "30%", "duration": "40%", "times": 2}]
    result = api.run("permutation", out=tmp_path, size="2MB", steps=2, lanes=1, seed=seed, faults=faults)
    counted = result.measured.details["switch_events"]
    moves = [event for event in read_replay(tmp_path)[0]["events"] if "now takes" in event["text"]]
    told = {name: [move for move in moves if reason in move["text"]] for name, reason in REASONS.items()}
    assert sum(map(len, told.values())) == len(moves)
    assert all(len(told[name]) <= counted[name.lower()] for name in REASONS)
    assert told["MOVE_FAILOVER"]
    assert all(move in told["MOVE_FAILOVER"] for move in moves if move["cables"])


@pytest.mark.parametrize(
    ("fault", "word"), [({"kind": "cable_down"}, "cut"), ({"kind": "cable_slow", "rate": "10%"}, "slow")]
)
def test_blame_names_the_broken_cable(tmp_path, capsys, fault, word):
    faults = [{**fault, "cable": "busiest", "at": "30%"}]
    api.run("permutation", out=tmp_path, size="500KB", lanes=1, declare=True, faults=faults)
    run = read_replay(tmp_path)[0]
    ((cable, state),) = run["frames"][-1]["states"].items()
    assert (run["frames"][0]["states"], state) == ({}, word)
    (job,) = json.loads(ttpfabric(capsys, "blame", "--run", tmp_path, "--json").out)["jobs"]
    a, a_port, b, b_port, *_ = run["cables"][int(cable)]
    assert set(job["cables"][0]["cable"].split(" -> ")) == {f"{a}:{a_port}", f"{b}:{b_port}"}
    assert f"was {word}" in ttpfabric(capsys, "blame", "--run", tmp_path).out
    if word == "cut":
        assert any(e["kind"] == "move" and e["cables"] == [int(cable)] for e in run["events"])


def test_blame_finds_the_queue_of_a_step_too_short_for_a_second_report(tmp_path):
    api.run("permutation", out=tmp_path, size="300KB", routing="ecmp")
    (job,) = read_replay(tmp_path)[0]["blame"]
    assert job["reports"] == 1
    assert job["cables"][0]["mean_queue_frames"] > 20
    assert sum(job["cables"][0]["shared_with"].values()) > 0


def test_a_run_that_fails_still_leaves_its_replay(tmp_path):
    faults = [{"kind": "host_down", "host": "h3", "at": "10%"}]
    result = api.run("permutation", out=tmp_path, size="100KB", steps=2, faults=faults)
    run = read_replay(tmp_path)[0]
    assert result.errors
    assert len(run["steps_s"]) == 1
    assert "h3" in run["blame"][0]["last_link"]


@pytest.mark.parametrize("index", ["0", "-2"])
def test_blame_titles_a_step_with_its_number_and_the_index_that_asks_for_it(incast, capsys, index):
    assert ", step 1 (index 0): " in ttpfabric(capsys, "blame", "--run", incast[2], "--step", index).out


@pytest.mark.parametrize(
    ("arguments", "cause"), [(["--step", "7"], "no detail for index 7"), (["incas"], "did you mean 'incast'")]
)
def test_blame_refuses_what_a_recording_lacks(incast, capsys, arguments, cause):
    outcome = ttpfabric(capsys, "blame", "--run", incast[2], *arguments)
    assert outcome.status == 2
    assert cause in outcome.err


def test_a_damaged_or_newer_replay_is_refused(incast, tmp_path, monkeypatch):
    text = (incast[2] / "replay.html").read_text("utf-8")
    start = text.index('type="text/plain">') + 200
    for damaged in ("", text[:start], text[:start] + text[start + 400 :]):
        (tmp_path / "replay.html").write_text(damaged, "utf-8")
        with pytest.raises(InputError, match="not a replay"):
            read_replay(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(page, "FORMAT_VERSION", 3)
        page.write_replay(tmp_path, [incast[1]])
    with pytest.raises(InputError, match="version 3"):
        read_replay(tmp_path)
