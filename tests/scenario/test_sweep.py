"""Sweeps on real Dask schedulers and worker processes, all on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest
from distributed import Client

from tests.scenario.command import read_csv, ttpfabric
from tests.support import PATIENCE_S, command, eventually
from ttp_lab import api
from ttp_lab.runner import grid
from ttp_lab.runner.output import results_in
from ttp_lab.runner.sweep.cluster import connect
from ttp_lab.runner.sweep.runner import Sweep
from ttp_lab.scenario.stacks import STACKS

TINY = {"topology": "leaf-spine:leaves=2,spines=2,hosts=2", "size": "100KB"}
TINY_OPTIONS = "--topology", TINY["topology"], "--size", TINY["size"]


def plan(folder, seeds=(1,), workload="permutation", **fixed):
    return Sweep(grid.points(workload, {"routing": ["ecmp", "adaptive"]}, seeds, TINY | fixed), folder)


def stored(folder):
    return {path.name: path.stat().st_mtime_ns for path in (folder / "runs").iterdir()}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler and two workers, each a process of its own. Gives a client."""
    folder = tmp_path_factory.mktemp("dask")
    shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    shared += ["--scheduler-file", folder / "scheduler.json"]
    worker = ["worker", "--nthreads", "1", "--no-nanny", "--local-directory", folder]
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *role, *shared], cwd=folder)
        for role in (["scheduler", "--port", "0"], worker, worker)
    ]
    try:
        with Client(scheduler_file=str(folder / "scheduler.json"), set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            client.workers = processes[1:]
            yield client
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_sweep_writes_tables_plots_and_what_repeats_each_run(cluster, tmp_path, capsys):
    options = "--vary", "label=a,=$b^$", "--seeds", "2", "--scheduler", cluster.scheduler.address
    status, _, err = ttpfabric(capsys, "sweep", "permutation", *TINY_OPTIONS, *options, "--out", tmp_path)
    runs = read_csv(tmp_path / "runs.csv")
    assert status == 0
    assert "4 of 4" in err
    assert [row["label"] for row in read_csv(tmp_path / "summary.csv")] == ["a", "'=$b^$"]
    again = api.run(**json.loads(runs[3]["settings"]))
    assert float(runs[3]["completion_s"]) == again.steps[0].completion_s
    assert [runs[3][key] for key in ("version", "p4_hash")] == list(again.provenance().values())[:2]
    for plot in ("completion", "slowdown", "queues"):
        assert (tmp_path / f"{plot}.png").read_bytes().startswith(b"\x89PNG")


def test_a_sweep_takes_a_list_of_stacks(cluster, tmp_path, capsys):
    options = "--stack", "ecmp,lanes", "--seeds", "1", "--scheduler", cluster.scheduler.address
    assert ttpfabric(capsys, "sweep", "permutation", *TINY_OPTIONS, *options, "--out", tmp_path).status == 0
    assert [row["stack"] for row in read_csv(tmp_path / "summary.csv")] == ["ecmp", "lanes"]


def test_all_stands_for_every_stack_in_any_grid():
    points = grid.points("permutation", {"stack": ["all"]}, [1], TINY)
    assert [point.scenario().settings["stack"] for point in points] == list(STACKS)


def test_an_interrupted_sweep_resumes_without_redoing_a_run(cluster, tmp_path):
    running = plan(tmp_path, seeds=(1, 2)).run(cluster.scheduler.address)
    first = next(running)
    running.close()
    before = stored(tmp_path)
    rest = list(plan(tmp_path, seeds=(1, 2)).run(cluster.scheduler.address))
    assert len({point.title for point in [first, *rest]}) == 1 + len(rest) == 4
    assert before.items() < stored(tmp_path).items()
    assert plan(tmp_path, seeds=(1, 2)).pending == {}


def test_a_result_is_kept_only_while_its_inputs_stay_the_same(cluster, tmp_path):
    def scenario(size):
        (tmp_path / "s.toml").write_text(f'[[workloads]]\nkind = "poisson"\nflows = 5\nsizes = {size}')
        return plan(tmp_path, workload=tmp_path / "s.toml", size=None)

    assert len(list(scenario(1000).run(cluster.scheduler.address))) == 2
    assert len(scenario("'1KB'  # the same").pending) == 0
    assert len(scenario(1001).pending) == 2
    next((tmp_path / "runs").iterdir()).write_text('{"row": ')
    assert len(scenario(1000).pending) == 1


def test_a_run_that_crashes_is_reported_and_tried_again_and_the_others_are_kept(
    cluster, tmp_path, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path)  # not the workers' folder
    (tmp_path / "broken.py").write_text("raise ValueError('not today')")
    options = "--routing", "ecmp,broken.py", "--seeds", "1", "--out", tmp_path
    arguments = "sweep", "permutation", *TINY_OPTIONS, *options, "--scheduler", cluster.scheduler.address
    status, _, err = ttpfabric(capsys, *arguments)
    assert status == 1
    assert "not today" in err
    assert [row["failed"] for row in read_csv(tmp_path / "summary.csv")] == ["0", "1"]
    assert "2 runs, of which 1 are already" in ttpfabric(capsys, *arguments).err


def test_a_lost_worker_loses_no_run(cluster, tmp_path):
    sweep = plan(tmp_path, seeds=range(4))
    for number, _ in enumerate(sweep.run(cluster.scheduler.address)):
        if number == 0:
            cluster.workers[0].kill()
    with results_in(tmp_path, ()) as draft:
        rows, _ = sweep.write_tables_and_plots(draft)
    assert [row["error"] for row in rows] == [""] * 8
    assert len(stored(tmp_path)) == 8


def test_the_local_cluster_listens_only_on_loopback_and_ends_with_the_sweep():
    def listening():
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return {c.laddr for process in family for c in process.net_connections() if c.status == "LISTEN"}

    before = listening()
    with connect(None, 1, runs=5) as client:
        assert client.submit(abs, -2).result() == 2
        assert {address.ip for address in listening() - before} == {"127.0.0.1"}
    assert listening() <= before


def test_a_scheduler_that_is_not_there_is_bad_input(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("ttp_lab.runner.sweep.cluster.CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        status, _, err = ttpfabric(capsys, "sweep", "incast", "--scheduler", address, "--out", tmp_path)
    assert status == 2
    assert f"cannot reach a Dask scheduler at {address}" in err


def test_ctrl_c_ends_a_sweep_and_its_workers_with_one_line(tmp_path):
    arguments = "sweep", "permutation", "--vary", "size=1KB,1GB", "--seeds", 1, "--workers", 2
    with subprocess.Popen(
        command(*arguments, "--out", tmp_path),
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as sweep:
        next(line for line in sweep.stderr if line.startswith("1 of 2"))
        workers = psutil.Process(sweep.pid).children()
        os.killpg(sweep.pid, signal.SIGINT)  # as a terminal does
        (line,) = sweep.stderr.read().strip().splitlines()
        assert sweep.wait(PATIENCE_S) == 130
    assert "the same command goes on" in line
    assert ([path.name for path in tmp_path.iterdir()], len(stored(tmp_path))) == (["runs"], 1)
    eventually(lambda: not any(w.is_running() and w.status() != psutil.STATUS_ZOMBIE for w in workers))
