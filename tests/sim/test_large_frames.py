"""Payloads above the default size: windows, timers, buffers, the ideal and the controller all follow them."""

import pytest
from scapy.utils import rdpcap

from tests.controller.fabrics import cause, ends_of, said
from ttp_lab import api
from ttp_lab.faults import FaultKind
from ttp_lab.flows import Flows
from ttp_lab.scenario.endpoint_config import common_settings
from ttp_lab.sim.fabric import SimFabric
from ttp_topologies.load import load
from ttpoe.wire import HEADER_BYTES, frame_bits

NARROW = "leaf-spine:leaves=2,spines=1,hosts=4"
LEFT, RIGHT = [0, 1, 2, 3], [4, 5, 6, 7]
SIZES = pytest.mark.parametrize("payload", [4096, 8192])
LANES = pytest.mark.parametrize("lanes", [1, "auto"])


def run(workload, **options):
    result = api.run(workload, **options)
    assert result.errors == []
    return result


def booted(spec, payload, **settings):
    return SimFabric.booted(load(spec).with_room_for(payload), payload_bytes=payload, **settings)


@SIZES
@pytest.mark.parametrize(("routing", "lanes"), [("ecmp", 1), ("adaptive", 1), ("adaptive", "auto")])
@pytest.mark.parametrize("cc", ["ecn", "hpcc"])
def test_a_lone_flow_goes_in_large_frames_at_the_cables_rate(tmp_path, payload, routing, lanes, cc):
    (tmp_path / "one.cm").write_text(f"Nodes 16\nConnections 1\n0->15 start 0 size {500 * payload}\n")
    result = run(tmp_path / "one.cm", payload=payload, routing=routing, lanes=lanes, cc=cc)
    assert result.measured.frames.delivered == 500
    assert 1 <= result.steps[0].over_ideal < (1.02 if cc == "ecn" else 1.12)


@SIZES
def test_lanes_take_a_permutation_close_to_its_ideal(payload):
    result = run("permutation", size="4MB", payload=payload)
    assert 1 <= result.steps[0].over_ideal < 1.06
    assert result.measured.frames.replayed == result.measured.frames.reordered == 0


@SIZES
@LANES
def test_an_incast_keeps_its_cable_full(payload, lanes):
    result = run("incast:fan_in=15", size="1MB", payload=payload, lanes=lanes)
    assert 1 <= result.steps[0].over_ideal < 1.13  # the first round trip's replays take up to a tenth


@SIZES
@LANES
def test_queues_that_count_packets_give_a_large_frame_one_turn(payload, lanes):
    topology = f"{NARROW},rate={200 * frame_bits(payload)},buffer=64,delay=1ms"
    options = {"payload": payload, "lanes": lanes, "topology": topology, "counting": "packets"}
    (step,) = run("incast:fan_in=2,bystanders=0", size=200 * payload, **options).steps
    assert step.completion_s == pytest.approx(2, rel=0.03)
    assert 1 <= step.over_ideal < 1.03


@SIZES
def test_the_default_buffer_keeps_its_bytes_and_a_given_one_its_frames(payload):
    def frames(**options):
        (depth,) = {
            c.buffer_frames for c in api.prepare("incast", payload=payload, **options).topology.cables
        }
        return depth

    assert frames() * (HEADER_BYTES + payload) == pytest.approx(512 * (HEADER_BYTES + 1024), rel=0.01)
    assert frames(buffer=512) == frames(topology="fat-tree:k=4,buffer=512") == 512


@pytest.mark.parametrize("lanes", [1, None])
@pytest.mark.parametrize("counting", ["wire", "packets"])
def test_full_queues_of_large_frames_bring_no_verdict(lanes, counting):
    rate_bps = 100 * 10**9 if counting == "wire" else 200 * frame_bits(8192)
    fabric = booted(f"{NARROW},rate={rate_bps}", 8192, lanes=lanes, counting=counting, cc="fixed")
    assert fabric.controller.view.timing.frame_ns == pytest.approx(frame_bits(8192) / rate_bps * 1e9)
    traffic = fabric.connect(Flows.of(LEFT + RIGHT, RIGHT + LEFT, 2000 * 8192))
    assert fabric.run_step(traffic, 10_000)
    fabric.run_for(0.03)
    assert not said(fabric, "cable")


def test_a_slow_cable_is_found_by_samples_of_large_frames():
    fabric = booted(f"{NARROW},rate={200 * frame_bits(8192)},buffer=64,delay=9ms", 8192, lanes=1)
    cable = fabric.topology.fabric_cables[0]
    cause(fabric, FaultKind.CABLE_SLOW, cable=cable, rate_bps=50 * frame_bits(8192))
    assert fabric.run_step(fabric.connect(Flows.of(LEFT, RIGHT, 200 * 8192)), 10_000)
    (verdict,) = said(fabric, "cable")
    assert verdict.startswith(ends_of(fabric, cable)[0].name) and "is slow" in verdict


@LANES
def test_a_cut_cable_costs_large_frames_no_timeout(lanes):
    result = run("failover", size="8MB", payload=8192, lanes=lanes)
    assert result.measured.frames.replayed > 0
    timeout_ps = common_settings(result.scenario.topology).timeout_ps
    assert result.measured.longest_stall_s.max() < 0.5e-12 * timeout_ps


def test_a_capture_holds_whole_large_frames(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("permutation", size=3 * 8192, payload=8192, lanes=1, capture="h0-leaf0")
    assert [len(frame) for frame in rdpcap("h0-leaf0.pcap")].count(HEADER_BYTES + 8192) == 6
