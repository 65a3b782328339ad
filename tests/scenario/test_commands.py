"""`run`, `compare`, the Python API and the examples, on the simulator."""

import gc
import json
import runpy
import subprocess
import sys
from pathlib import Path

import pandas
import pytest

from tests.scenario.command import read_csv, ttpfabric
from tests.support import command
from ttp_lab import api
from ttp_lab.scenario.prepare import BUILT_IN
from ttp_lab.sim.fabric import SimFabric

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_json_is_alone_on_standard_output_with_every_promised_key_and_repeats_from_its_settings():
    arguments = "run incast --size 20KB --steps 2 --seed 7 --routing ecmp --json"
    whole = json.loads(subprocess.check_output(command(*arguments.split())))
    expected = {"target": "sim", "routing": "ecmp", "cc": "ecn", "seed": 7, "moves": 0}
    assert {key: whole[key] for key in expected} == expected
    assert [step["completion_s"] > 0.95 * step["ideal_s"] for step in whole["steps"]] == [True, True]
    assert set(whole["frames"]) == {"delivered", "dropped", "replayed", "reordered", "marked"}
    assert set(whole["wall_s"]) == {"setup", "run"}
    assert {"step", "src", "dst", "label", "start_s", "end_s", "longest_stall_s"} < set(whole["flows"][0])
    assert [flow["delivered_bytes"] for flow in whole["flows"]] == ([20_000] * 8 + [160_000] * 3) * 2
    assert api.run(**whole["settings"]).to_json()["flows"] == whole["flows"]


@pytest.mark.parametrize("workload", BUILT_IN)
def test_every_built_in_workload_delivers_all_and_does_not_beat_its_ideal(workload):
    small = {"poisson": {"sizes": "20KB", "flows": 100}, "kvcache": {"size": "64KB", "cache_size": "64KB"}}
    small["training"] = {"layers": 1, "shrink": 1000}
    result = api.run(workload, **small.get(workload, {"size": "32KB"}))
    assert result.errors == []
    # The ideal counts a flow's first frame twice: in its wire time, and in its round trip.
    assert result.steps[0].over_ideal > 0.97


def test_text_counts_steps_from_1(capsys):
    lines = ttpfabric(capsys, "run", "permutation", "--size", "1KB", "--steps", 2).out.splitlines()
    assert [line.split()[0] for line in lines if line[:1].isdigit()] == ["1", "2"]


def test_a_run_frees_its_fabric_and_leaves_the_garbage_collector_as_it_was():
    def state():
        return sum(type(each) is SimFabric for each in gc.get_objects()), gc.get_threshold()

    gc.unfreeze()  # what an earlier command left to its exit
    gc.collect()
    before = state()
    api.run("permutation", size="1KB")
    assert (state(), gc.get_freeze_count()) == (before, 0)


def test_a_lone_flow_takes_its_ideal_time(tmp_path):
    (tmp_path / "one.cm").write_text("Nodes 16\nConnections 1\n0->15 start 0 size 1000000\n")
    assert api.run(tmp_path / "one.cm", routing="ecmp").steps[0].over_ideal == pytest.approx(1, abs=0.02)


def test_a_flow_starts_when_its_trigger_fires(tmp_path):
    flows = "0->5 start 0 size 9000 send_done_trigger 1\n0->2 trigger 1 size 9000\ntrigger id 1 oneshot"
    (tmp_path / "two.cm").write_text(f"Nodes 16\nConnections 2\nTriggers 1\n{flows}")
    table = pandas.DataFrame(api.run(tmp_path / "two.cm").flow_table())
    assert table.start_s.tolist() == [0, table.end_s[0]]


def test_out_holds_the_tables_and_captures_and_names_stay_text(tmp_path, capsys):
    label = "=SUM(1)[/red]"
    options = "--size", "50KB", "--set", f"label={label}", "--capture", "h0-leaf0", "--out", tmp_path / "new"
    status, out, _ = ttpfabric(capsys, "run", "permutation", *options)
    assert status == 0
    assert label in out
    assert [row["label"] for row in read_csv(tmp_path / "new/flows.csv")] == [f"'{label}"] * 16
    assert read_csv(tmp_path / "new/queues.csv")[-1]["delivered_bytes"] == "800000"
    assert (tmp_path / "new/h0-leaf0.pcap").stat().st_size > 100 * 64
    unwatched = api.run("permutation", size="50KB", label=label).to_json()
    assert json.loads((tmp_path / "new/result.json").read_text())["flows"] == unwatched["flows"]


def test_bad_input_exits_2_with_the_file_and_line_and_nothing_else(tmp_path, capsys):
    (tmp_path / "m.cm").write_text("Nodes 4\nConnections 1\n0->1 start 0 size big\n")
    message = f"ttpfabric: {tmp_path / 'm.cm'}, line 3: size must be a whole number, not 'big'\n"
    assert ttpfabric(capsys, "run", tmp_path / "m.cm", "--json") == (2, "", message)


def test_a_folder_that_cannot_be_made_is_refused_before_the_run(tmp_path, capsys):
    (tmp_path / "file").touch()
    status, out, err = ttpfabric(capsys, "run", "incast", "--out", tmp_path / "file/out")
    assert (status, out) == (2, "")
    assert "cannot write results" in err


def test_a_fabric_too_wide_for_a_route_is_refused(tmp_path):
    joins = [("h0", "s0"), ("h1", "s7"), *((f"s{n}", f"s{n + 1}") for n in range(7))]
    cables = [{"a": a, "b": b} for a, b in joins]
    with pytest.raises(api.InputError, match="over the limit of 7 switches"):
        api.prepare("permutation", topology={"cables": cables})
    cables[1]["b"] = "s6"
    assert api.prepare("permutation", topology={"cables": cables}).topology.host_count == 2


def test_an_unreachable_host_exits_1_and_still_gives_its_json(tmp_path, capsys):
    flows = 'flows = [{ src = "h0", dst = "h5", size = "1MB" }]'
    (tmp_path / "s.toml").write_text(f'{flows}\nfaults = [{{ kind = "host_down", host = "h5", at = "50%" }}]')
    status, out, err = ttpfabric(capsys, "run", tmp_path / "s.toml", "--json", "--out", tmp_path)
    assert status == 1
    assert len(read_csv(tmp_path / "queues.csv")) < 5000
    assert "h5" in err
    assert 0 < json.loads(out)["flows"][0]["delivered_bytes"] < 10**6


def test_compare_runs_each_routing_on_the_same_traffic_and_gives_the_spread(tmp_path, capsys):
    options = "--routing", "ecmp,adaptive", "--seeds", "2", "--size", "200KB", "--declare", "--out", tmp_path
    status, out, _ = ttpfabric(capsys, "compare", "permutation", *options)
    ecmp, adaptive = read_csv(tmp_path / "summary.csv")
    runs = read_csv(tmp_path / "runs.csv")
    assert status == 0
    assert f"{float(ecmp['completion_s']) / float(adaptive['completion_s']):.2f}" in out
    assert float(adaptive["completion_s_max"]) < float(ecmp["completion_s_min"])
    assert [run["routing"] + run["seed"] for run in runs] == ["ecmp1", "adaptive1", "ecmp2", "adaptive2"]
    pairs = [[row["dst"] for row in read_csv(path)] for path in sorted(tmp_path.glob("*/flows.csv"))]
    assert pairs[0] == pairs[1] != pairs[2] == pairs[3]


def test_compare_refuses_a_bad_combination_before_running_a_good_one(tmp_path, capsys):
    status, _, err = ttpfabric(capsys, "compare", "incast", "--cc", "ecn,dcqnc", "--out", tmp_path)
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert "did you mean 'dcqcn'" in err


def test_help_and_the_printing_of_answers_import_nothing_heavy():
    code = "import sys, ttp_lab.cli, ttp_lab.cli.printing, ttp_lab.dashboard.page; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "typer" in modules
    assert not modules & {"numpy", "numba", "networkx", "distributed", "matplotlib", "finsy", "scapy"}


def test_a_run_whose_code_is_cached_imports_nothing_that_it_can_do_without():
    code = "import sys; from ttp_lab import api; api.run('permutation', size='9KB'); print(*sys.modules)"
    api.run("permutation", size="9KB")
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not modules & {"numba", "networkx", "scipy", "finsy", "grpc", "asyncio", "pydantic", "scapy"}


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.name)
def test_every_example_scenario_delivers_all(path):
    assert api.run(path).errors == []


def test_the_python_example_prints_its_tables(capsys):
    runpy.run_path(str(EXAMPLES / "experiment.py"))
    assert {"bystander", "incast", "adaptive", "ecmp"} < set(capsys.readouterr().out.split())
