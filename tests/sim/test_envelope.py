"""The promises of `adaptive`, away from the default fabric."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

from benchmarks import envelope
from ttp_controller.pipeline import Settings
from ttp_lab import api
from ttp_lab.faults import Fault, FaultKind
from ttp_lab.flows import Flows
from ttp_lab.sim.fabric import SimFabric
from ttp_topologies.load import load

CASES = Path(__file__).parent / "cases"
UNEQUAL = str(CASES / "unequal-cables.toml")


# test_lanes.py has the cases of lanes, and half of the draws have them.
run = partial(api.run, lanes=1)


def events(result):
    return result.measured.details["switch_events"]


def stall_s(result):
    return result.measured.longest_stall_s.max()


# Draw 335 has buffers of 8 frames, and in 81 and 93 a cut leaves only a detour. In 291 and 339 it
# cuts a lane after the last chunk has left, and in the last two it cuts the lane that has most of the turns.
@pytest.mark.parametrize("number", [*range(30), 81, 93, 291, 335, 339, 100263, 100575])
def test_a_draw_from_the_envelope_keeps_every_promise(number):
    assert envelope.check(number).problems == []


@pytest.mark.parametrize("number", [300050, 300253, 300106, 100442, 200218])
def test_a_crowd_of_checks_or_acks_is_not_taken_for_a_dead_lane(number):
    assert envelope.check(number).problems == []


@pytest.mark.parametrize("number", [600712, 600944])
def test_the_checks_of_an_all_to_all_on_short_cables_cause_no_failover(number):
    assert envelope.check(number).problems == []


@pytest.mark.parametrize("number", [701109, 701373])
def test_a_hosts_idle_links_do_not_slow_its_failover(number):
    assert envelope.check(number).problems == []


def test_a_flood_of_reports_does_not_keep_the_controller_from_a_fault():
    assert envelope.check(300756).problems == []


def test_a_placed_link_whose_leaf_has_lost_its_path_takes_the_placement():
    assert envelope.check(100824).problems == []


@pytest.mark.parametrize(
    ("workload", "options"),
    [
        (CASES / "two-classes.toml", {}),
        ("permutation", {"topology": UNEQUAL}),
        (
            "poisson:flows=100,sizes=100KB",
            {"steps": 2, "seed": 138, "cc": "fixed", "trimming": True}
            | {"topology": "fat-tree:k=4,missing=0.15,rate=800G,buffer=64,delay=5us"},
        ),
    ],
)
def test_no_wait_is_taken_for_a_failure(workload, options):
    result = run(workload, **options)
    assert (result.errors, result.measured.frames.reordered, events(result)["move_failover"]) == ([], 0, 0)


def test_faults_on_long_cables_reorder_nothing():
    topology = "fat-tree:k=4,rate=400G,delay=100us"
    result = run("permutation", size="1MB", steps=2, seed=123, random_faults=6, topology=topology)
    assert (result.errors, result.measured.frames.reordered) == ([], 0)
    assert events(result)["move_failover"] > 0


@pytest.mark.parametrize("seed", [1, 3, 4])
def test_traffic_leaves_a_very_slow_cable_in_order_before_the_controller_can_act(seed):
    result = run(CASES / "slow-cable.toml", seed=seed)
    assert (result.errors, result.measured.frames.reordered) == ([], 0)
    assert result.steps[0].completion_s < result.scenario.control_delay_s


def test_the_timeout_outlasts_the_longest_path():
    assert run("permutation", topology=UNEQUAL, routing="ecmp").measured.frames.replayed == 0


def test_a_receiver_that_is_away_does_not_move_a_link_back_onto_a_dead_cable():
    result = run(CASES / "endless-failover.toml")
    assert (result.errors, events(result)["move_failover"]) == ([], 1)


def test_ports_eight_apart_both_fail_over_at_once():
    result = run(CASES / "wide-leaf-failover.toml")
    assert events(result)["move_failover"] > 0 and stall_s(result) < 8 * 8.4e-6


def test_hpcc_reads_only_its_own_links_feedback():
    assert run(CASES / "wide-leaf-hpcc.toml").labels()["alone"].goodput_bps > 80e9


@pytest.mark.parametrize("cables", ["rate=100G", "rate=800G", "rate=25G,delay=20us"])
def test_hpcc_fills_a_shared_cable_on_any_fabric(cables):
    result = run("incast:bystanders=0,fan_in=4", size="32MB", cc="hpcc", topology=f"fat-tree:k=4,{cables}")
    assert result.steps[0].over_ideal < 1.15 and result.measured.frames.dropped == 0


def test_trimming_causes_fewer_replays_than_dropping_even_with_no_congestion_control():
    plain, trimmed = (run("incast", size="500KB", cc="fixed", trimming=on) for on in (False, True))
    assert 0 < trimmed.measured.frames.replayed < plain.measured.frames.replayed


@pytest.mark.parametrize("cables", ["rate=400G", "rate=800G", "delay=5us"])
def test_a_repeated_permutation_reaches_its_ideal_on_faster_and_longer_cables(cables):
    assert run("permutation", steps=2, topology=f"fat-tree:k=8,{cables}").steps[1].over_ideal < 1.05


def test_a_link_that_lost_frames_and_then_found_a_free_path_starts_at_line_rate():
    result = run("permutation", steps=2, seed=103, topology="fat-tree:k=8,rate=400G")
    assert result.measured.frames.dropped > 0 and result.steps[1].over_ideal < 1.15


def test_a_leaf_with_half_of_its_slots_taken_tracks_all_but_a_thousandth():
    fabric = SimFabric.booted(load("leaf-spine:leaves=2,spines=2,hosts=128"))
    src, dst = np.divmod(np.arange(64 * 128), 128)
    fabric.connect(Flows.of(src, dst + 128, 1))
    for leaf in ("leaf0", "leaf1"):
        owners = [fabric.network.switches[leaf].registers["link_owner"][slot] for slot in range(16384)]
        assert np.count_nonzero(owners) > 0.999 * len(src)


def test_a_run_says_when_links_found_no_slot():
    result = run("alltoall", size=1, topology="leaf-spine:leaves=1,spines=1,hosts=140")
    assert result.errors == [] and any("no free slot" in note for note in result.notes)


def test_a_leaf_that_restarts_numbers_its_paths_above_all_earlier_ones():
    fabric = SimFabric.booted(load("fat-tree:k=4"))

    def numbers():
        installed = fabric.controller.reconciler.installed
        return [
            Settings(*installed[leaf]["leaf_settings"][()][1]).first_path_number
            for leaf in ("leaf0", "leaf1")
        ]

    seen = [numbers()]
    for kinds in ([], [FaultKind.CONTROLLER_KILL, FaultKind.CONTROLLER_START]):
        for kind in (FaultKind.SWITCH_STOP, FaultKind.SWITCH_START, *kinds):
            fabric.apply(Fault(kind, 0, node="leaf0" if "switch" in kind else ""))
        fabric.run_for(2)
        seen.append(numbers())
    assert seen == [[0, 0], [256, 0], [256, 0]]
