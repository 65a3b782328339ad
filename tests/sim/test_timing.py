"""Times that can be worked out by hand. With one lane, frames have no chunk headers."""

import numpy as np
import pytest

from ttp_lab.dependencies import ACKED, RECEIVED
from ttp_lab.flows import Flows
from ttp_lab.runner import targets
from ttp_lab.scenario.model import Scenario
from ttp_lab.sim.fabric import SimFabric
from ttp_topologies.load import load
from ttpoe.wire import FULL_FRAME_BITS, announcement, node_mac

ONE_LEAF = "leaf-spine:leaves=2,spines=1,hosts=4"
FRAME_S, ACK_S, DELAY_S = FULL_FRAME_BITS / 100e9, 8 * 88 / 100e9, 1e-6


def run(flows, topology=ONE_LEAF, **settings):
    result = targets.run(Scenario(load(topology), flows, lanes=1, **settings))
    assert result.errors == []
    return result


def test_one_frame_takes_its_wire_time_and_delay_on_each_cable():
    result = run(Flows.of(0, 1, 1024))
    assert result.steps[0].completion_s == pytest.approx(2 * (FRAME_S + ACK_S + 2 * DELAY_S), abs=1e-11)


def test_a_flow_fills_its_cable():
    result = run(Flows.of(0, 1, 1000 * 1024))
    assert result.steps[0].completion_s == pytest.approx(1001 * FRAME_S + 2 * ACK_S + 4 * DELAY_S, abs=1e-9)
    assert result.measured.frames.delivered == 1000


def test_a_lone_flow_across_pods_is_within_two_percent_of_the_ideal():
    assert 1 <= run(Flows.of(0, 15, 2_000_000), "fat-tree:k=4").steps[0].over_ideal < 1.02


def test_counting_packets_gives_every_frame_one_time_and_an_idle_queue_none():
    topology = f"{ONE_LEAF},rate={200 * FULL_FRAME_BITS},buffer=64"
    one = run(Flows.of(0, 7, 10), topology, counting="packets")
    assert one.steps[0].completion_s == pytest.approx(8 * DELAY_S)
    many = run(Flows.of(0, 7, 100 * 10), topology, counting="packets", payload_bytes=10)
    assert many.steps[0].completion_s == pytest.approx(99 / 200, rel=0.02)


def test_cables_with_no_delay_work():
    result = run(Flows.of(0, 1, 1024), f"{ONE_LEAF},delay=0")
    assert result.steps[0].completion_s == pytest.approx(2 * (FRAME_S + ACK_S), abs=1e-11)


def test_flows_start_at_their_times_and_steps_a_pause_apart():
    delays_ps = np.random.default_rng(1).integers(0, 10**8, 200)
    measured = run(Flows.of(np.arange(200) % 3, 5, 10, delay_ps=delays_ps), steps=2, pause_s=0.003).measured
    assert measured.start_s[0] == pytest.approx(delays_ps / 1e12, abs=1e-13)
    assert measured.start_s[1] == pytest.approx(measured.end_s[0].max() + 0.003 + delays_ps / 1e12, abs=1e-13)


def test_a_flow_waits_for_an_event_at_its_own_host_exactly_and_for_another_host_one_cable_more():
    events = [2 * 0 + ACKED, 2 * 0 + RECEIVED, 2 * 0 + ACKED]
    flows = Flows.of([0, 0, 1, 2], [1, 4, 5, 6], 1024, wait_flow=[1, 2, 3], wait_event=events)
    measured = run(flows).measured
    acked_s, received_s = measured.end_s[0, 0], 2 * (FRAME_S + DELAY_S)
    assert measured.start_s[0, 1:] == pytest.approx(
        [acked_s, received_s, acked_s + DELAY_S + ACK_S], abs=1e-11
    )


def test_delayed_waiters_start_in_the_order_of_their_times():
    delays_ps = np.random.default_rng(2).integers(0, 10**8, 300)
    waiters = np.arange(1, 301)
    flows = Flows.of(0, [1] * 301, 10, delay_ps=[0, *delays_ps], wait_flow=waiters, wait_event=0 * waiters)
    measured = run(flows).measured
    assert measured.start_s[0, 1:] == pytest.approx(measured.end_s[0, 0] + delays_ps / 1e12, abs=1e-13)


@pytest.mark.parametrize("delay_s", [0.005, 0.05])
def test_a_write_takes_effect_one_control_delay_after_the_frame_that_caused_it(delay_s):
    fabric = SimFabric.booted(load(ONE_LEAF), control_delay_s=delay_s)
    plane, sent_s = fabric.planes[0], fabric.now_s
    writes = plane.writes
    fabric.send("h0", announcement(node_mac(1000)))
    assert fabric.run_until(lambda: plane.writes > writes, 1)
    gathering_s = 0.001  # the controller's own wait
    computing_s = plane.computing_ps * 1e-12
    assert computing_s > 0
    assert delay_s < fabric.now_s - sent_s < delay_s + gathering_s + computing_s + 2 * DELAY_S
