"""The ideal time, against figures worked out by hand."""

from dataclasses import replace

import numpy as np
import pytest

from ttp_lab.dependencies import ACKED, RECEIVED
from ttp_lab.flows import Flows
from ttp_lab.runner.targets import prepare
from ttp_lab.scenario.model import Scenario
from ttp_topologies.load import load

BYTE_S = 8 / 100e9
FRAME_S = (1024 + 60 + 24) * BYTE_S
ACK_S = (64 + 24) * BYTE_S
SIZE = 1000 * 1024


def round_trip_s(cables):
    """What follows when a last frame has left its host."""
    return cables * (2e-6 + FRAME_S + ACK_S) - FRAME_S


def exactly(time_s):
    """But for the half picosecond by which a clock may round each ACK's time."""
    return pytest.approx(time_s * (1 - 0.5e-12 / ACK_S), rel=1e-9)


def idle_s(wait_s):
    """What is left of a wait when ACKs have used as much of it as they can."""
    return wait_s - (wait_s / FRAME_S + 2) * ACK_S


def ideal_s(flows, spec="fat-tree:k=4", **fields):
    return Scenario(load(spec), flows, **fields).ideal.step_s


@pytest.mark.parametrize(("dst", "cables"), [(1, 2), (2, 4), (15, 6)])
def test_a_lone_flow_takes_its_wire_time_and_its_own_round_trip(dst, cables):
    assert ideal_s(Flows.of(0, dst, SIZE)) == exactly(1000 * FRAME_S + round_trip_s(cables))


@pytest.mark.parametrize(("rest", "wire_bytes"), [(100, 184), (1, 88)])
def test_a_last_short_frame_counts_its_own_length_but_no_less_than_the_minimum(rest, wire_bytes):
    flows = Flows.of([0] * 1000, 1, 1024 + rest)
    short_s = wire_bytes * BYTE_S
    assert ideal_s(flows) == exactly(1000 * (FRAME_S + short_s) + short_s + 4e-6 + 2 * ACK_S)


def test_a_cable_also_carries_the_acks_of_what_its_host_receives():
    flows = Flows.of([0, 8], [15, 0], [SIZE, SIZE // 2])
    assert ideal_s(flows) == exactly(1000 * FRAME_S + 500 * ACK_S + idle_s(round_trip_s(6)) - 2 * ACK_S)


def test_an_incast_takes_the_time_of_its_last_cable():
    assert ideal_s(Flows.of(range(4, 12), 0, SIZE)) == exactly(8000 * FRAME_S + round_trip_s(6))


def test_the_tightest_cut_replaces_the_host_cable():
    flows = Flows.of(range(4), range(4, 8), SIZE)
    spec = "leaf-spine:leaves=2,spines=2,hosts=4"
    assert ideal_s(flows, spec) == exactly(2000 * FRAME_S + round_trip_s(4))


def test_oversubscription_does_not_slow_flows_that_stay_under_their_leaf():
    flows = Flows.of([0, 1, 4, 5], [2, 3, 6, 7], SIZE)
    spec = "leaf-spine:leaves=2,spines=1,hosts=4"
    assert ideal_s(flows, spec) == exactly(1000 * FRAME_S + round_trip_s(2))


def test_a_flow_may_be_spread_over_several_slow_cables():
    scenario = Scenario(load("leaf-spine:spines=2,fabric_rate=25G"), Flows.of(0, 15, SIZE))
    latency_s = 8e-6 + 10 * (FRAME_S + ACK_S)
    assert scenario.ideal.alone_s[0] == exactly(998 * 2 * FRAME_S + latency_s)
    assert scenario.ideal.step_s == scenario.ideal.alone_s[0]


def test_a_path_of_more_cables_counts_if_it_is_quicker():
    topology = load("leaf-spine:leaves=3,spines=2,hosts=1")
    long = {topology.cable_between("leaf0", "spine1"), topology.cable_between("leaf1", "spine0")}
    cables = [replace(c, delay_ns=100_000) if i in long else c for i, c in enumerate(topology.cables)]
    scenario = Scenario(replace(topology, cables=tuple(cables)), Flows.of(0, 1, 1024))
    assert scenario.ideal.step_s == exactly(12e-6 + 4 * (FRAME_S + ACK_S))


def test_a_flow_that_waits_for_an_arrival_does_not_wait_for_the_ack():
    flows = Flows.of([0, 15], [15, 0], 1024, wait_flow=[1], wait_event=[RECEIVED])
    assert ideal_s(flows) == exactly(6 * (1e-6 + FRAME_S) + FRAME_S + round_trip_s(6))


def test_what_follows_an_incast_follows_all_of_it():
    flows = Flows.of([8, 9, 0], [0, 0, 1], SIZE, wait_flow=[2, 2], wait_event=[ACKED, 2 + ACKED])
    assert ideal_s(flows) == exactly(3000 * FRAME_S + round_trip_s(6) + round_trip_s(2))


def test_counting_packets_counts_payload_frames_alone():
    flows = Flows.of([0, 15], [15, 0], SIZE + 1)
    assert ideal_s(flows, counting="packets") == exactly(1000 * FRAME_S + 12e-6)


@pytest.mark.parametrize(("later_s", "wire_s"), [(1e-5, 2000 * FRAME_S), (1e-3, 1e-3 + 1000 * FRAME_S)])
def test_a_later_flow_waits_only_for_what_is_left_of_an_earlier_one(later_s, wire_s):
    flows = Flows.of([8, 9], 0, SIZE, delay_ps=[10**9, 10**9 + later_s * 1e12])
    assert ideal_s(flows) == exactly(wire_s + round_trip_s(6))


def test_a_chain_takes_the_sum_of_its_flows_and_delays():
    flows = Flows.of([0, 15], [15, 14], SIZE, delay_ps=[0, 10**9], wait_flow=[1], wait_event=[ACKED])
    assert ideal_s(flows) == exactly(2000 * FRAME_S + 1e-3 + round_trip_s(6) + round_trip_s(2))


@pytest.mark.parametrize("seed", range(5))
def test_a_flow_starts_its_delay_after_as_many_flows_as_it_needs_have_ended(seed):
    rng, count = np.random.default_rng(seed), 200
    awaited = [rng.permutation(flow)[: rng.integers(4)] for flow in range(count)]
    waiting = np.repeat(np.arange(count), [len(each) for each in awaited])
    flows = Flows.of([0] * count, 1, 1, wait_flow=waiting, wait_event=2 * np.concatenate(awaited))
    flows = replace(flows, needs=np.minimum(flows.needs, 2))
    delay, duration, received = rng.random((3, count))
    start = flows.starts(delay, duration, received)
    for flow, earlier in enumerate(awaited):
        assert start[flow] == delay[flow] + [0, *sorted((start + duration)[earlier])][flows.needs[flow]]


def test_a_ring_takes_the_sum_of_its_phases():
    phase_s = 1000 * (FRAME_S + ACK_S) + idle_s(round_trip_s(6))
    assert prepare("allreduce", size=16 * SIZE).ideal.step_s == exactly(30 * phase_s - 2 * ACK_S)


def test_a_large_all_to_all_takes_the_time_of_all_that_crosses_a_leafs_uplink():
    scenario = prepare("alltoall", size=SIZE, topology="leaf-spine:leaves=3,spines=1,hosts=100")
    assert scenario.ideal.step_s == exactly(100 * 200 * 1000 * (FRAME_S + ACK_S) + 4e-6 + 2 * FRAME_S + ACK_S)


def test_jobs_that_share_a_cable_cannot_both_have_all_of_it():
    def chain(src, job):
        return Flows.of([src, src], 0, SIZE, job=job, wait_flow=[1], wait_event=[ACKED])

    flows = Flows.joined([chain(8, "one"), chain(9, "other")])
    assert ideal_s(flows) == exactly(4000 * FRAME_S + round_trip_s(6))
