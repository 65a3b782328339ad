"""Each fault does what its name says, and the fabric comes through."""

import numpy as np
import pytest

from benchmarks import sim_faults
from ttp_input.errors import InputError
from ttp_lab import api
from ttp_lab.fault_state import FaultState
from ttp_lab.faults import BUSIEST, Fault, FaultKind
from ttp_lab.flows import Flows
from ttp_lab.scenario.model import Tenant
from ttp_lab.sim.fabric import SimFabric
from ttp_topologies.graph import host_mac
from ttp_topologies.load import load

LINE = "leaf-spine:leaves=2,spines=1,hosts=2"


@pytest.fixture
def line():
    return SimFabric.booted(load(LINE))


def frame(source, target, size=64):
    return (host_mac(target).to_bytes(6) + host_mac(source).to_bytes(6) + b"\x88\xb6").ljust(size, b"x")


def crossing(fabric, count=1):
    """How many frames get from h0 to h2, and how many back."""
    arrived = fabric.watch("h2", 1), fabric.watch("h0", 1)
    for _ in range(count):
        fabric.send("h0", frame(0, 2))
        fabric.send("h2", frame(2, 0))
    fabric.run_for(100e-6)
    sent = frame(0, 2), frame(2, 0)
    return tuple(sum(each.data == one for each in frames) for frames, one in zip(arrived, sent, strict=True))


def break_uplink(fabric, kind, **details):
    fabric.apply(Fault(kind, 0, cable=fabric.topology.cable_between("leaf0", "spine0"), **details))


def test_a_long_frame_crosses_unchanged(line):
    arrived = line.watch("h2", 1)
    line.send("h0", frame(0, 2, 9000))
    line.run_for(20e-6)
    assert [each.data for each in arrived] == [frame(0, 2, 9000)]


def test_a_cut_cable_loses_what_is_on_it_and_carries_again_when_mended(line):
    arrived = line.watch("h2", 1)
    line.send("h0", frame(0, 2))
    line.run_for(1.5e-6)
    break_uplink(line, FaultKind.CABLE_DOWN)
    assert crossing(line) == (0, 0)
    assert arrived == []
    break_uplink(line, FaultKind.CABLE_UP)
    assert crossing(line) == (1, 1)


def test_a_one_way_cable_loses_only_what_the_named_end_sends(line):
    break_uplink(line, FaultKind.CABLE_ONE_WAY, node="leaf0")
    assert crossing(line) == (0, 1)


def test_a_lossy_cable_loses_its_share_both_ways(line):
    break_uplink(line, FaultKind.CABLE_LOSSY, loss=0.25)
    assert crossing(line, 2000) == pytest.approx((1500, 1500), abs=70)


@pytest.mark.parametrize("ends", [("leaf0", "spine0"), ("h0", "leaf0")])
def test_a_slow_cable_limits_a_flow_until_it_is_mended(line, ends):
    cable, traffic = line.topology.cable_between(*ends), line.connect(Flows.of(0, 2, 4_000_000))
    times_s = []
    for kind in (FaultKind.CABLE_SLOW, FaultKind.CABLE_UP):
        line.apply(Fault(kind, 0, cable=cable, rate_bps=25 * 10**9))
        line.run_for(0.02)
        began_s = line.now_s
        assert line.run_step(traffic)
        times_s.append(line.now_s - began_s)
    assert times_s[0] / times_s[1] == pytest.approx(4, rel=0.1)


def test_a_rebooted_switch_forwards_nothing_until_the_controller_has_filled_it(line):
    line.apply(Fault(FaultKind.CONTROLLER_KILL, 0))
    assert crossing(line) == (1, 1)
    for kind in (FaultKind.SWITCH_STOP, FaultKind.SWITCH_START):
        line.apply(Fault(kind, 0, node="spine0"))
        line.run_for(0.5)
        assert crossing(line) == (0, 0)
    line.apply(Fault(FaultKind.CONTROLLER_START, 0))
    line.run_for(2)
    assert crossing(line) == (1, 1)


def test_a_host_that_is_gone_neither_sends_nor_receives(line):
    line.apply(Fault(FaultKind.HOST_DOWN, 0, node="h0"))
    assert crossing(line) == (0, 0)
    line.apply(Fault(FaultKind.HOST_UP, 0, node="h0"))
    assert crossing(line) == (1, 1)


def test_the_busiest_cable_is_the_one_that_carries_the_flow():
    fabric = SimFabric.booted(load("leaf-spine:leaves=2,spines=8,hosts=2"), routing="ecmp")
    fabric.connect(Flows.of(0, 2, 2_000_000)).start_step()
    fabric.run_for(50e-6)
    fabric.apply(Fault(FaultKind.CABLE_ONE_WAY, 0, cable=BUSIEST))
    assert fabric.frame_counts().dropped >= 10  # those that were on it


@pytest.mark.parametrize("faults", [[], [{"kind": "controller_kill", "at": "0"}]])
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_failover_takes_a_few_round_trips_with_or_without_the_controller(seed, faults):
    result = api.run("failover", seed=seed, faults=faults, lanes=1)
    assert result.errors == []
    assert result.measured.frames.dropped > 0 == result.measured.frames.reordered
    assert 25e-6 < result.measured.longest_stall_s.max() < 100e-6


@pytest.mark.parametrize("faults", [[], [{"kind": "controller_kill", "at": "0"}]])
def test_lanes_on_a_cut_cable_are_given_up_and_counted_while_the_others_go_on(faults):
    result = api.run("failover", faults=faults)
    assert result.errors == []
    assert result.measured.frames.dropped > 0 == result.measured.frames.reordered == result.measured.moves
    assert result.measured.longest_stall_s.max() < 25e-6
    lanes = result.to_json()["lanes"]
    assert 0 < lanes["given_up"] < lanes["used"]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_frames_left_on_a_crawling_path_never_follow_their_replays(seed):
    fabric = SimFabric.booted(load("leaf-spine:leaves=2,spines=2,hosts=1"), seed=seed, lanes=1)
    fabric.apply(Fault(FaultKind.CONTROLLER_KILL, 0))
    traffic = fabric.connect(Flows.of(0, 1, 8_000_000))
    traffic.start_step()
    fabric.run_for(50e-6)
    fabric.apply(Fault(FaultKind.CABLE_SLOW, 0, cable=BUSIEST, rate_bps=50 * 10**6))
    assert fabric.run_until(lambda: not traffic.is_running, 2e-3)
    fabric.run_for(0.05)
    frames = fabric.frame_counts()
    assert (frames.reordered, frames.dropped > 20) == (0, True)


@pytest.mark.parametrize("lanes", [1, "auto"])
def test_congestion_alone_fails_no_path(lanes):
    topology = "leaf-spine:leaves=4,spines=2,hosts=8,buffer=4096"
    result = api.run("alltoall", topology=topology, size="200KB", lanes=lanes)
    assert result.measured.lanes.given_up == 0
    assert result.measured.frames.dropped == result.measured.details["switch_events"]["move_failover"] == 0


def test_an_unreachable_host_ends_the_run_with_its_name_and_lets_other_flows_finish():
    result = api.run(
        "permutation", size="200KB", steps=2, faults=[{"kind": "host_down", "host": "h3", "at": "50%"}]
    )
    flows = result.scenario.flows
    assert any("h3 is unreachable" in error for error in result.errors)
    assert (np.isnan(result.measured.end_s[0]) == ((flows.src == 3) | (flows.dst == 3))).all()
    assert result.labels(1)["permutation"].p99_round_trip_s is None


@pytest.mark.parametrize("lanes", [1, "auto"])
def test_flows_survive_the_loss_of_a_plane(lanes):
    topology = "leaf-spine:leaves=2,spines=1,hosts=4,planes=2"
    faults = [{"kind": "plane_down", "plane": 1, "at": "30%"}]
    result = api.run("alltoall", topology=topology, steps=2, faults=faults, lanes=lanes)
    assert result.errors == []
    assert result.measured.frames.dropped > 0
    assert result.measured.longest_stall_s.max() < 200e-6


def test_a_plane_that_comes_back_carries_traffic_again():
    faults = [
        {"kind": "plane_down", "plane": 1, "at": "30%", "duration": "10ms"},
        {"kind": "plane_down", "plane": 2, "at": "30%", "step": 1},
    ]
    result = api.run("alltoall", topology=f"{LINE},planes=2", steps=2, pause="3s", faults=faults)
    assert result.errors == []
    assert [event.text for event in result.measured.events if event.kind == "fault"] == [
        "plane 1 is lost",
        "plane 1 starts, empty",
        "plane 2 is lost",
    ]


@pytest.mark.parametrize(
    "drains",
    [
        [{"kind": "switch_drain", "switch": "spine0"}],
        [{"kind": "cable_drain", "cable": f"leaf{leaf}-spine0"} for leaf in range(4)],
    ],
)
@pytest.mark.parametrize("lanes", [1, "auto"])
def test_what_was_drained_can_be_unplugged_and_no_frame_is_lost(drains, lanes):
    unplugs = [
        {"kind": "cable_lossy", "cable": f"leaf{leaf}-spine0", "loss": "100%", "at": "70%"}
        for leaf in range(4)
    ]
    options = {"topology": "leaf-spine:leaves=4,spines=2,hosts=1,rate=1G", "size": "4MB", "lanes": lanes}
    assert api.run("permutation", **options, faults=unplugs).measured.frames.dropped > 0
    result = api.run("permutation", **options, faults=[{**each, "at": "20%"} for each in drains] + unplugs)
    assert result.errors == []
    assert (result.measured.frames.dropped, result.measured.frames.reordered) == (0, 0)


def test_mending_the_busiest_cable_before_one_was_chosen_is_noted():
    result = api.run(
        "permutation", size="200KB", faults=[{"kind": "cable_up", "cable": "busiest", "at": "0"}]
    )
    assert result.errors == []
    assert "is not mended: no cable was chosen" in result.measured.notes[0]


def test_a_drain_that_no_controller_takes_is_noted():
    faults = [{"kind": "controller_kill", "at": "0"}, {"kind": "cable_drain", "cable": "busiest", "at": "9%"}]
    (note,) = api.run("permutation", size="200KB", faults=faults).measured.notes
    assert note.endswith("is not drained: there is no controller")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"kind": "cable_drain", "cable": "h0-leaf0"}, "only cables between switches"),
        ({"kind": "plane_down", "plane": 2}, "at most 1"),
    ],
)
def test_a_fault_of_a_part_that_the_fabric_lacks_is_refused(fault, cause):
    with pytest.raises(InputError, match=cause):
        api.prepare("permutation", faults=[{**fault, "at": "0"}])


def test_flows_fail_when_every_plane_is_lost():
    faults = [{"kind": "host_down", "host": "h0", "at": "30%"}]
    result = api.run("permutation", topology=f"{LINE},planes=2", size="200KB", faults=faults)
    assert any("h0 is unreachable" in error for error in result.errors)


def test_a_frame_that_reached_another_tenant_would_be_noticed():
    fabric = SimFabric.booted(load(LINE), tenants=(Tenant("blue", (0, 2)),))
    assert crossing(fabric) == (1, 1)
    assert fabric.network.problems() == []
    fabric.network.nodes["tenant"][2] += 1
    crossing(fabric)
    assert fabric.network.problems() == ["2 frames reached a host of another tenant"]


@pytest.mark.parametrize("seed", range(1, 31))
def test_random_fault_schedules_leave_no_damage(seed):
    assert sim_faults.check(seed) == []


@pytest.mark.parametrize("seed", [631, 764])
def test_a_new_controller_learns_a_host_of_a_rebooted_leaf_from_a_payload(seed):
    assert sim_faults.check(seed, lanes=[1]) == []


@pytest.mark.parametrize(
    "repair",
    [
        {"kind": "switch_start", "switch": "leaf0"},
        {"kind": "controller_start"},
        {"kind": "host_up", "host": "h0"},
        {"kind": "cable_up", "cable": "h0-leaf0"},
        {"kind": "plane_up", "plane": 1},
    ],
    ids=lambda repair: repair["kind"],
)
def test_mending_what_is_whole_changes_nothing(repair):
    plain, mended = (
        api.run("permutation", topology=LINE, size="200KB", steps=2, faults=faults).measured
        for faults in ([], [{**repair, "at": "50%"}])
    )
    assert np.array_equal(plain.end_s, mended.end_s)
    (told,) = [event for event in mended.events if event not in plain.events]
    assert "changes nothing" in told.text


def cable_words(fabric):
    state = FaultState(fabric.topology)
    for fault in fabric.applied:
        state.apply(fault)
    return list(state.words().values())


def test_a_cable_that_counts_packets_slows_to_one_a_second_at_least():
    slow = {"kind": "cable_slow", "cable": "h0-leaf0", "rate": "1k", "at": "0s"}
    topology = "leaf-spine:leaves=1,spines=1,hosts=2,rate=100k,delay=100ms"
    assert (
        api.run("permutation", topology=topology, size="2KB", counting="packets", faults=[slow]).errors == []
    )


def test_the_faults_of_a_cable_add_up_and_outlast_a_reboot_of_its_switch(line):
    break_uplink(line, FaultKind.CABLE_ONE_WAY, node="leaf0")
    break_uplink(line, FaultKind.CABLE_LOSSY, loss=1e-9)
    assert crossing(line) == (0, 1)
    assert cable_words(line) == ["cut one way"]
    for kind in (FaultKind.SWITCH_STOP, FaultKind.SWITCH_START):
        line.apply(Fault(kind, 0, node="spine0"))
    line.run_for(3)
    assert crossing(line)[0] == 0
    break_uplink(line, FaultKind.CABLE_UP)
    line.run_for(3)
    assert crossing(line) == (1, 1)
    assert not cable_words(line)
