"""However many threads the engine has, a run's result is the same."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

from ttp_input.errors import InputError
from ttp_lab import api
from ttp_lab.cores import usable_cores
from ttp_lab.flows import Flows
from ttp_lab.scenario.model import Scenario
from ttp_lab.sim.fabric import SimFabric
from ttp_lab.sim.partitions import thread_count
from ttp_topologies.load import load

K6 = "fat-tree:k=6"
RUNS = {
    "lanes": ("permutation", {"topology": K6, "size": "300KB"}),
    "controller": ("incast", {"topology": K6, "size": "200KB", "steps": 2, "lanes": 1}),
    "waits": ("allreduce", {"topology": K6, "size": "200KB"}),
    "faults": ("permutation", {"topology": f"{K6},loss=0.001", "size": "200KB", "random_faults": 4}),
    "planes": ("alltoall", {"topology": "leaf-spine:leaves=6,spines=3,hosts=4,planes=2", "size": "8KB"}),
    "job": (
        "training:model=mixtral-8x7b,layers=2,tp=2,pp=2,ep=4,iterations=2,jitter=5%,placement=scattered",
        {"topology": "leaf-spine:leaves=8,spines=2,hosts=4,gpus=8", "shrink": 2000},
    ),
    "pfc": (
        "incast",
        {"topology": f"{K6},loss=0.001", "size": "200KB", "stack": "roce", "buffer": 40, "link_retry": True},
    ),
    "any-order": (
        "incast",
        {"topology": K6, "size": "200KB", "stack": "spray", "flow_control": "credit", "buffer": 40},
    ),
    "packets": ("permutation", {"topology": K6, "size": "100KB", "counting": "packets", "cc": "hpcc"}),
}


def outcome(monkeypatch, threads, workload, settings):
    monkeypatch.setenv("TTPFABRIC_THREADS", str(threads))
    result = api.run(workload, seed=5, **settings)
    whole = result.to_json()
    assert whole["frames"]["delivered"] > 1000
    return {key: value for key, value in whole.items() if "wall" not in key}


@pytest.mark.parametrize(("workload", "settings"), RUNS.values(), ids=RUNS)
def test_threads_change_no_figure(monkeypatch, workload, settings):
    one, two, five = (outcome(monkeypatch, threads, workload, settings) for threads in (1, 2, 5))
    assert one == two == five


def test_pods_stay_whole_and_threads_get_equal_shares(monkeypatch):
    monkeypatch.setenv("TTPFABRIC_THREADS", "2")
    network = SimFabric(Scenario(load("fat-tree:k=4"), Flows.of([], [], []))).network
    assert network.worlds.records["member_count"].tolist() == [18, 18]
    crossing = np.ptp(network.ends["peer_partition"][network.cable_ends], axis=1)
    assert np.count_nonzero(crossing) == 8  # half of the cores' cables


def test_only_a_large_fabric_outside_a_pool_of_processes_takes_several_cores(monkeypatch):
    monkeypatch.delenv("TTPFABRIC_THREADS", raising=False)
    assert (thread_count(16), thread_count(1024)) == (1, min(max(int(usable_cores()), 1), 16))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(thread_count, 1024).result() == 1


@pytest.mark.parametrize("text", ["0", "two", "65"])
def test_a_wrong_number_of_threads_is_refused(monkeypatch, text):
    monkeypatch.setenv("TTPFABRIC_THREADS", text)
    with pytest.raises(InputError, match="TTPFABRIC_THREADS is a number from 1 to 64"):
        api.run("permutation")
