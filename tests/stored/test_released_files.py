"""Files that the released version read or wrote. README.md says how they were made."""

import json
import shutil
from pathlib import Path

import pytest

from tests.dashboard.served import SHAPE, served_fabric
from tests.scenario.command import read_csv, ttpfabric
from ttp_lab import api
from ttp_lab.dashboard.page import read_replay
from ttp_lab.faults import FaultKind
from ttp_lab.runner.sweep import runner
from ttp_topologies.load import load

STORED = Path(__file__).parent / "bf6978f"
RESULT = json.loads((STORED / "run" / "result.json").read_text())
SWEEP = "sweep permutation --topology topology.toml --routing ecmp,adaptive --size 50KB --seeds 1 --out sweep"
PLOTS = ("completion.png", "slowdown.png", "queues.png")


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for name in PLOTS:
        Path("sweep", name).write_bytes(b"an earlier plot")


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def is_plotted():
    return all(Path("sweep", name).read_bytes().startswith(b"\x89PNG") for name in PLOTS)


def test_the_topology_has_the_cables_that_it_had():
    cables = load("topology.toml").cables
    (run,) = read_replay(Path("run"))
    assert [[c.a, c.a_port, c.b, c.b_port, c.rate_bps, c.buffer_frames] for c in cables] == run["cables"]
    assert {cable.delay_ns for cable in cables} == {2000}


def test_the_scenario_keeps_every_setting():
    scenario = api.prepare("scenario.toml")
    assert (scenario.routing, scenario.cc, scenario.seed, scenario.steps) == ("adaptive", "dcqcn", 5, 2)
    assert (scenario.pause_s, scenario.declare, scenario.payload_bytes) == (0.01, True, 1000)
    assert scenario.controller["ecn_frames"] == (20, 80)
    assert [(tenant.name, tenant.hosts) for tenant in scenario.tenants] == [("blue", (0, 1, 2, 3))]
    (fault,) = scenario.faults
    assert (fault.kind, fault.step, fault.at_s) == (FaultKind.CABLE_DOWN, 1, pytest.approx(195.672e-6, 0.05))
    assert scenario.topology.cables[fault.cable].name == "leaf0:3-fast:1"


def test_the_settings_of_a_result_run_the_same_flows_into_its_folder_and_no_key_is_lost():
    api.run(out="run", **RESULT["settings"])
    again = json.loads(Path("run/result.json").read_text())
    assert again["wall_s"] != RESULT["wall_s"]
    assert again["errors"] == []
    assert again.keys() >= RESULT.keys()
    assert again["frames"].keys() >= RESULT["frames"].keys()
    for table in ("steps", "labels", "flows"):
        assert again[table][0].keys() >= RESULT[table][0].keys()
    kept = ("step", "src", "dst", "label", "job", "bytes", "delivered_bytes")
    now, then = ([[flow[key] for key in kept] for flow in each["flows"]] for each in (again, RESULT))
    assert now == then


def test_the_job_file_declares_each_of_its_links(capsys):
    with served_fabric(SHAPE) as served:
        outcome = ttpfabric(capsys, "declare", "job", "--phases", "job.json", "--url", served.url, "--json")
    assert outcome.status == 0, outcome.err
    answer = json.loads(outcome.out)
    assert (answer["links"], answer["unknown_hosts"]) == (3, [])


def test_blame_answers_from_the_replay(capsys):
    (run,) = read_replay(Path("run"))
    assert run["steps_s"] == [step["completion_s"] for step in RESULT["steps"]]
    outcome = ttpfabric(capsys, "blame", "training", "--run", "run")
    assert outcome.status == 0, outcome.err
    assert "leaf0:3 -> fast:1 was cut" in outcome.out


def test_the_runs_of_the_sweep_give_its_tables_and_plots_again(capsys, monkeypatch):
    """A run's name depends on the P4 program, so here each is given the name that it had."""
    names = {row["routing"]: Path(row["file"]).stem for row in read_csv(Path("sweep/runs.csv"))}
    monkeypatch.setattr(runner, "fingerprint", lambda scenario: names[scenario.routing])
    outcome = ttpfabric(capsys, *SWEEP.split())
    assert outcome.status == 0, outcome.err
    assert "2 runs, of which 2 are already" in outcome.out + outcome.err
    for table in ("runs.csv", "summary.csv"):
        for now, then in zip(read_csv(Path("sweep", table)), read_csv(STORED / "sweep" / table), strict=True):
            assert now.items() >= then.items()
    assert is_plotted()


def test_the_sweep_resumes_with_todays_p4_program_and_keeps_its_earlier_runs(capsys):
    outcome = ttpfabric(capsys, *SWEEP.split(), "--workers", 1)
    assert outcome.status == 0, outcome.err
    assert contents("sweep/runs").items() > contents(STORED / "sweep" / "runs").items()
    assert [row["error"] for row in read_csv(Path("sweep/runs.csv"))] == ["", ""]
    assert is_plotted()
