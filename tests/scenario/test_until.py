"""Steps that are stopped at a given time."""

import json

import numpy as np
import pytest

from tests.scenario.command import read_csv, ttpfabric
from ttp_lab import api
from ttp_lab.dashboard.page import read_replay
from ttp_lab.live.run.traffic import carried

ENDLESS = "Nodes 2\nConnections 1\n0->1 start 0 size 0\n"
TERABYTE = "1\n0 1 3 100 1000000000000 0.001\n"


@pytest.mark.parametrize(("text", "line"), [(ENDLESS, 3), (TERABYTE, 2)], ids=["htsim", "ns-3"])
def test_a_flow_that_relies_on_a_stop_time_asks_for_one_and_runs_with_it(capsys, tmp_path, text, line):
    (path := tmp_path / "flows.txt").write_text(text)
    refused = ttpfabric(capsys, "run", path)
    assert refused.status == 2
    assert all(word in refused.err for word in (f"flows.txt, line {line}", "--until"))

    done = ttpfabric(capsys, "run", path, "--until", "200us", "--json", "--out", tmp_path / "out")
    result = json.loads(done.out)
    (flow,), (step,), (label,) = result["flows"], result["steps"], result["labels"]
    assert (done.status, result["errors"], flow["end_s"], step["stopped"]) == (0, [], None, True)
    line_bps = 100e9 * 1024 / 1108
    assert 0.95 * line_bps < flow["delivered_bytes"] * 8 / 200e-6 < line_bps
    assert label["goodput_bps"] == pytest.approx(flow["delivered_bytes"] * 8 / 200e-6)
    assert len(read_csv(tmp_path / "out" / "queues.csv")) > 3
    assert "h0 to h1" in ttpfabric(capsys, "run", path, "--until", "20us").out


@pytest.mark.parametrize("command", ["run", "compare", "sweep"])
def test_a_step_of_hours_asks_for_a_stop_time_at_once(capsys, tmp_path, command):
    refused = ttpfabric(capsys, command, "permutation", "--size", "500GB", "--out", tmp_path)
    assert (refused.status, "--until" in refused.err, list(tmp_path.iterdir())) == (2, True, [])


@pytest.mark.parametrize("topology", ["fat-tree:k=4", "leaf-spine:leaves=2,spines=2,planes=2"])
@pytest.mark.parametrize("workload", ["incast", "alltoall:size=1MB", "allreduce:size=1MB"])
def test_each_stopped_step_starts_afresh(workload, topology):
    options = {"fan_in": 4} if workload == "incast" else {}
    result = api.run(workload, topology=topology, until="50us", steps=3, pause=0, **options)
    measured = result.measured
    assert (result.errors, measured.frames.reordered) == ([], 0)
    assert [measured.stops_s[step] for step in range(3)] == pytest.approx(
        np.nanmin(measured.start_s, axis=1) + 50e-6
    )
    delivered = measured.delivered_bytes.sum(axis=1)
    assert delivered.min() > 0.6 * delivered.max() > 0


def test_the_replay_shows_each_stopped_step_at_its_length(tmp_path):
    api.run("permutation", until="30us", steps=3, out=tmp_path)
    assert read_replay(tmp_path)[0]["steps_s"] == pytest.approx([30e-6] * 3)


def test_a_stop_time_after_the_last_end_changes_nothing():
    plain, limited = (api.run("permutation", size="50KB", steps=2, until=until) for until in (None, "1s"))
    assert limited.to_json()["flows"] == plain.to_json()["flows"]
    assert [row["stopped"] for row in limited.step_table()] == [False, False]


def test_flows_that_had_not_started_deliver_nothing_and_leave_the_goodput_alone(tmp_path):
    flows = "".join(f'[[flows]]\nsrc="h0"\ndst="h5"\nsize="10KB"\nstart="{at}"\n' for at in ("0", "9000s"))
    (tmp_path / "s.toml").write_text(f'until = "1ms"\nsteps = 3\n{flows}')
    result = api.run(tmp_path / "s.toml")
    assert (result.errors, result.measured.delivered_bytes.tolist()) == ([], [[10_000, 0]] * 3)
    assert result.labels()["flow"].goodput_bps == pytest.approx(80_000 / result.measured.end_s[0, 0], rel=0.2)


def test_a_stall_that_lasts_until_the_stop_is_counted():
    fault = {"kind": "host_down", "host": "h3", "at": "10us"}
    result = api.run("permutation", until="100us", faults=[fault])
    assert result.errors == []
    assert result.summary()["longest_stall_s"] > 80e-6


def test_a_comparison_of_stopped_runs_shows_what_they_delivered(capsys):
    done = ttpfabric(capsys, "compare", "permutation", "--vary", "until=20us,40us", "--seeds", 1, "--json")
    short, long = json.loads(done.out)["summary"]
    assert done.status == 0
    assert long["delivered_bytes"] > 1.5 * short["delivered_bytes"] > 0
    assert "delivered" in ttpfabric(capsys, "compare", "permutation", "--until", "20us", "--seeds", 1).out


def test_a_live_target_holds_only_the_bytes_that_can_be_sent_in_time():
    scenario = api.prepare("permutation", size="1TB", until="2s", topology="fat-tree:rate=8M")
    assert 2_000_000 < carried(scenario).size_bytes.min() <= carried(scenario).size_bytes.max() < 4_000_000
