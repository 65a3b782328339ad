"""Lanes in whole fabrics: the first step, with nothing declared."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks import lanes
from ttp_lab import api
from ttp_lab.flows import Flows
from ttp_lab.sim.fabric import SimFabric
from ttp_topologies.load import load

TWO_PLANES = "leaf-spine:leaves=2,spines=2,hosts=1,planes=2"


def run(workload, **options):
    result = api.run(workload, **options)
    assert (result.errors, result.measured.frames.reordered) == ([], 0)
    return result


def over_ideal(workload, **options):
    return run(workload, **options).steps[0].over_ideal


@pytest.mark.parametrize(
    "topology",
    ["fat-tree:k=4", "fat-tree:k=6,rate=800G,buffer=512", "leaf-spine:leaves=2,spines=32,hosts=32,delay=5us"],
)
def test_a_permutation_reaches_its_ideal_with_no_warning(topology):
    assert over_ideal("permutation", topology=topology) < 1.06


def test_hashed_lanes_beat_one_lane_and_lose_to_spread_ones():
    one, hashed = (
        over_ideal("permutation", topology="fat-tree:k=6", routing="ecmp", lanes=n) for n in (1, 9)
    )
    assert one > hashed > 1.2 * over_ideal("permutation", topology="fat-tree:k=6", lanes=9)


def test_a_small_flow_does_not_wait_for_a_large_one_between_the_same_hosts(tmp_path):
    file = tmp_path / "two.toml"
    file.write_text(
        'flows = [{src="h0", dst="h15", size="8MB"}, {src="h0", dst="h15", size="4KB", start="20us"}]'
    )
    assert run(file).slowdown[0, 1] < 1.2 < 20 < run(file, lanes=1).slowdown[0, 1]


def test_more_writes_than_there_are_slots_all_arrive():
    flows = run(
        "poisson",
        flows=1500,
        sizes="2KB",
        load=0.9,
        topology="leaf-spine:leaves=2,spines=4,hosts=1,delay=100us",
    )
    assert flows.measured.frames.replayed == 0


def test_one_flow_takes_both_planes_unless_it_has_one_lane():
    worth = [
        lanes.cables_worth(run("permutation", topology=TWO_PLANES, size="16MB", lanes=n)) for n in ("auto", 1)
    ]
    assert worth[0] > 1.75 and worth[1] < 1


@pytest.mark.parametrize("count", ["auto", 1])
def test_the_chunks_of_a_lost_plane_go_by_the_other_within_round_trips(count):
    faults = [
        {"kind": "plane_down", "plane": plane, "at": "30%", "step": plane - 1, "duration": "5ms"}
        for plane in (1, 2)
    ]
    result = run("permutation", topology=TWO_PLANES, steps=2, lanes=count, faults=faults)
    assert result.measured.frames.replayed > 0 and result.measured.longest_stall_s.max() < 12 * 8.4e-6


def test_a_cut_cable_needs_no_controller_and_no_timeout():
    result = run("failover", size="2MB", faults=[{"kind": "controller_kill", "at": "0s"}])
    assert result.measured.frames.dropped > 0 and result.steps[0].completion_s < 374e-6


def test_a_new_list_of_paths_under_running_lanes_reorders_nothing():
    drain = {"kind": "cable_drain", "cable": "leaf0-spine0", "at": "10%", "duration": "20ms"}
    result = run("permutation", size="2MB", topology="fat-tree:k=4,rate=200M,buffer=64", faults=[drain])
    assert result.steps[0].completion_s > 0.04


def test_a_lane_whose_path_crawls_gets_no_more_chunks_though_its_checks_are_answered():
    slow = {"kind": "cable_slow", "cable": "busiest", "rate": "50M", "at": "50us"}
    faults = [{"kind": "controller_kill", "at": "0s"}, slow]
    assert (
        over_ideal("permutation", size="8MB", topology="leaf-spine:leaves=2,spines=2,hosts=1", faults=faults)
        < 2
    )


def test_lossy_cables_cost_no_timeout_and_no_window():
    assert over_ideal("permutation", topology="fat-tree:k=4,loss=0.0003") < 1.35


def test_lanes_leave_a_cable_that_is_slow_in_secret():
    assert lanes.over_linear_program(run("permutation", size="8MB", faults=lanes.QUARTER)) < 1.3


def test_faster_paths_get_more_lanes():
    topology = str(Path(__file__).parent / "cases/mixed-speeds.toml")
    assert over_ideal("permutation", topology=topology) < 0.8 * over_ideal(
        "permutation", topology=topology, lanes=1
    )


def test_a_host_keeps_to_512_links_for_lanes_whatever_it_expected():
    fabric = SimFabric.booted(load("leaf-spine:leaves=2,spines=32,hosts=40"))
    traffic = fabric.connect(Flows.of(np.zeros(40, int), np.arange(40, 80), 100_000))
    assert fabric.run_step(traffic) and traffic.problems() == []
    links = fabric.network.nics["h0", 1].links
    assert 128 < np.count_nonzero(links["lane"]) <= 512
