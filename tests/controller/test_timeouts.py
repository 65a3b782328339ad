"""At any rate and under any traffic, healthy cables are left alone and broken ones are found."""

import pytest

from tests.controller.fabrics import booted, cause, ends_of, permutation, said, step_s
from ttp_lab.faults import FaultKind
from ttp_lab.flows import Flows
from ttpoe.wire import FULL_FRAME_BITS

NARROW = "leaf-spine:leaves=2,spines=1,hosts=4"
LEFT, RIGHT = [0, 1, 2, 3], [4, 5, 6, 7]


def live(frames_per_s, buffer=64):
    return f"{NARROW},rate={frames_per_s * FULL_FRAME_BITS},buffer={buffer},delay=9ms"


def verdicts(fabric, flows):
    traffic = fabric.connect(flows)
    assert fabric.run_step(traffic, 10_000)
    fabric.run_for(0.03)
    return said(fabric, "cable") + [text for text in said(fabric, "host") if "has left" in text]


@pytest.mark.parametrize("counting", ["wire", "packets"])
@pytest.mark.parametrize("frames_per_s", [3, 30, 2000])
def test_a_live_rate_with_three_busy_vcs_each_way_brings_no_verdict(frames_per_s, counting):
    fabric = booted(live(frames_per_s), counting=counting, cc="fixed")
    flows = Flows.joined([Flows.of(LEFT + RIGHT, RIGHT + LEFT, 100_000, vc=vc) for vc in range(3)])
    assert verdicts(fabric, flows) == []


@pytest.mark.parametrize(("frames_per_s", "buffer"), [(30, 64), (3, 16)])
def test_lldp_that_a_queue_full_of_acks_keeps_dropping_is_not_lost(frames_per_s, buffer):
    fabric = booted(live(frames_per_s, buffer), counting="packets", cc="fixed")
    flows = Flows.joined([Flows.of(LEFT, RIGHT, 400_000, vc=vc) for vc in range(3)])
    assert verdicts(fabric, flows) == []


@pytest.mark.parametrize("cables", ["rate=25G,delay=100ns", "rate=800G,delay=100us,buffer=20000"])
def test_the_ends_of_the_range_of_hardware_bring_no_verdict(cables):
    fabric = booted(f"{NARROW},{cables}")
    flows = Flows.joined([Flows.of(LEFT + RIGHT, RIGHT + LEFT, 2_000_000, vc=vc) for vc in (1, 2)])
    assert verdicts(fabric, flows) == []


def test_a_cable_whose_time_goes_to_the_acks_of_small_messages_is_not_slow():
    fabric = booted(f"{NARROW},rate=25G", cc="fixed")
    small = Flows.of(RIGHT * 20_000, LEFT * 20_000, 8)
    assert verdicts(fabric, Flows.joined([small, Flows.of(LEFT[:2], RIGHT[:2], 2_000_000)])) == []


def test_a_cable_whose_time_goes_to_a_higher_vc_that_is_sampled_on_other_paths_is_not_slow():
    fabric = booted("leaf-spine:leaves=2,spines=4,hosts=8", routing="spray", cc="fixed")
    urgent = Flows.of([0, 1, 2], [8, 9, 10], 8_000_000, vc=1)
    fabric.run_step(fabric.connect(Flows.joined([urgent, Flows.of(RIGHT, range(12, 16), 4_000_000)])), 0.02)
    fabric.run_for(0.03)
    assert not said(fabric, "cable")


@pytest.mark.parametrize(
    ("spec", "counting", "within_s"),
    [
        (NARROW, "wire", 0.04),
        (live(2000), "wire", 1.6),
        (live(200), "packets", 3.6),
        (live(3), "packets", 17),
    ],
)
def test_a_busy_cable_that_is_cut_is_found_down_in_time(spec, counting, within_s):
    fabric = booted(spec.replace("spines=1", "spines=2"), counting=counting)
    traffic = fabric.connect(Flows.of(LEFT, RIGHT, 20_000))
    step_s(fabric, traffic)
    traffic.start_step()
    cable = fabric.topology.fabric_cables[0]
    cause(fabric, FaultKind.CABLE_DOWN, cable=cable)
    fabric.run_for(within_s)
    assert [port.state for port in ends_of(fabric, cable)] == ["down", "down"]
    assert len(said(fabric, "cable")) == 2


@pytest.mark.parametrize("counting", ["wire", "packets"])
def test_a_slow_cable_is_found_at_a_live_rate(counting):
    fabric = booted(live(200), counting=counting)
    cable = fabric.topology.fabric_cables[0]
    cause(fabric, FaultKind.CABLE_SLOW, cable=cable, rate_bps=50 * FULL_FRAME_BITS)
    (verdict,) = verdicts(fabric, Flows.of(LEFT, RIGHT, 200_000))
    assert verdict.startswith(ends_of(fabric, cable)[0].name) and "is slow" in verdict


def test_a_cable_at_a_hundredth_of_its_rate_is_found_though_few_samples_cross_it():
    fabric = booted(lanes=1)
    cable = fabric.topology.fabric_cables[3]
    traffic = permutation(fabric, 2_000_000)
    step_s(fabric, traffic)
    cause(fabric, FaultKind.CABLE_SLOW, cable=cable, rate_bps=10**9)
    for _ in range(3):
        step_s(fabric, traffic)
    blamed = {port for port in fabric.controller.view.cabling.ports.values() if port.fault}
    assert blamed and blamed <= set(ends_of(fabric, cable))
    assert {port.fault for port in blamed} == {"slow"}
