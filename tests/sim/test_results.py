"""What a run measures, and that nothing but its seed decides it."""

from dataclasses import replace

import numpy as np
import pytest
from scapy.utils import rdpcap

from ttp_input.errors import InputError
from ttp_lab import api
from ttp_lab.flows import Flows
from ttp_lab.results.measurements import Observer
from ttp_lab.runner import targets
from ttp_lab.runner.targets import prepare
from ttp_lab.sim.fabric import SimFabric
from ttp_topologies.clos import fat_tree
from ttp_topologies.load import load
from ttpoe.layers import TTP
from ttpoe.wire import HEADER_BYTES, Opcode


class Keeper(Observer):
    def __init__(self, interval_s):
        self.interval_s, self.samples = interval_s, []

    def sample(self, sample):
        self.samples.append(sample)


def figures(result):
    whole = result.to_json()
    return whole | {"wall_s": None, "settings": None, "seed": None, "events": result.event_table()}


LOSSY = [{"kind": "cable_lossy", "cable": "busiest", "at": "30%", "loss": "2%"}]


@pytest.mark.parametrize(
    ("workload", "options"),
    [
        ("incast", {"size": "200KB", "control_delay": "20us", "pause": "0"}),
        ("allreduce", {"size": "500KB"}),
        ("permutation", {"size": "200KB", "routing": "spray", "faults": LOSSY}),
    ],
)
def test_a_seed_gives_one_result_however_often_it_is_sampled(workload, options):
    scenario = prepare(workload, steps=3, **options)
    first = figures(targets.run(scenario))
    assert figures(targets.run(scenario, Keeper(0.37e-6))) == first
    assert figures(api.run(workload, steps=3, seed=2, **options)) != first


def test_samples_follow_the_run():
    scenario = prepare("incast", size="500KB", steps=2, routing="ecmp", cc="fixed")
    keeper = Keeper(20e-6)
    result = targets.run(scenario, keeper)
    for step in range(2):
        delivered = np.array([sample.delivered_bytes for sample in keeper.samples if sample.step == step])
        assert len(delivered) >= result.steps[step].completion_s / keeper.interval_s
        assert (np.diff(delivered, axis=0) >= 0).all()
        assert (delivered[-1] == scenario.flows.size_bytes).all()
    victim = scenario.topology.ports[f"h{scenario.flows.dst[0]}"][1].cable
    assert max(sample.queue_frames[victim, 1] for sample in keeper.samples) > 100
    assert keeper.samples[-1].sent_bytes[victim, 1] > 2 * 8 * 500_000
    assert (
        keeper.samples[-1].dropped_frames.sum() + keeper.samples[-1].discarded_frames.sum()
        == result.measured.frames.dropped
    )
    assert [event for sample in keeper.samples for event in sample.events] == list(result.measured.events)


@pytest.mark.parametrize("options", [{}, {"trimming": True}])
def test_every_payload_sent_is_delivered_dropped_or_refused(options):
    fabric = SimFabric.booted(load("fat-tree:k=4,buffer=32,loss=0.1%"), controller=options)
    traffic = fabric.connect(Flows.of(range(1, 16), 0, 200_000))
    assert fabric.run_step(traffic)
    fabric.run_for(0.001)
    frames, totals = fabric.frame_counts(), [nic.totals() for nic in fabric.network.nics.values()]
    refused = sum(each.gap_frames + each.duplicate_frames for each in totals)
    assert frames.delivered == 15 * 196
    assert frames.dropped > 100
    # A trimmed frame goes on as a NACK, which can be lost in its turn.
    assert frames.dropped + refused == pytest.approx(frames.replayed, rel=0.01 if options else 0)
    assert traffic.problems() + fabric.network.problems() == []


def test_spraying_reorders_and_adaptive_routing_moves_without_reordering():
    sprayed = api.run("permutation", size="300KB", routing="spray").measured
    adapted = api.run("permutation", steps=3, lanes=1).measured
    assert sprayed.frames.reordered > 0
    assert adapted.frames.reordered == 0 < adapted.moves


def test_a_byte_delivered_out_of_turn_is_noticed():
    fabric = SimFabric.booted(fat_tree(4), lanes=1)
    traffic = fabric.connect(Flows.of(0, 1, 500_000))
    traffic.start_step()
    fabric.run_for(10e-6)
    fabric.network.nics["h1", 1].links["peer_first_id"] += 1  # the receiver skips a frame
    fabric.run_until(lambda: not traffic.is_running, 1)
    assert "out of order" in fabric.network.problems()[0]
    assert "not all their bytes arrived" in traffic.problems()[0]


def test_frames_in_use_do_not_grow_with_a_flow():
    fabric = SimFabric.booted(fat_tree(4))
    used = []
    for size in (1_000_000, 20_000_000):
        assert fabric.run_step(fabric.connect(Flows.of(0, 15, size)))
        used.append(fabric.network.worlds.most_frames)
    assert 100 < used[0] <= used[1] < 1.5 * used[0]


@pytest.mark.parametrize("seed", range(1, 9))
def test_once_the_controller_has_acted_bystanders_and_incast_both_fill_their_cables(seed):
    result = api.run("incast", steps=3, seed=seed, lanes=1)
    lone_bps = (
        api.run("incast", fan_in=1, bystanders=0, size="16MB", seed=seed, lanes=1)
        .labels()["incast"]
        .goodput_bps
    )
    assert result.errors == []
    assert result.labels()["bystander"].goodput_bps >= 0.9 * lone_bps
    assert result.labels()["incast"].total_goodput_bps >= 0.9 * 100e9 * 1024 / 1108
    assert result.measured.frames.reordered == 0


def test_waiting_for_a_dead_host_takes_few_samples():
    keeper = Keeper(1e-6)
    faults = [{"kind": "host_down", "host": "h0", "at": "0"}]
    assert targets.run(prepare("permutation", size="10KB", faults=faults), keeper).errors
    assert keeper.samples[-1].time_s > 1
    assert len(keeper.samples) < 300


def test_a_run_past_the_clock_s_range_is_refused_at_once():
    with pytest.raises(InputError, match="5 hours of virtual time"):
        api.run("permutation", steps=3, pause="10000s")


def test_a_result_counts_its_lanes_and_keeps_one_row_for_each_flow():
    options = {"topology": "leaf-spine:leaves=2,spines=3,hosts=1", "size": "100KB"}
    many, one = (api.run("permutation", lanes=lanes, **options).to_json() for lanes in ("auto", 1))
    assert (many["lanes"], one["lanes"]) == ({"used": 2 * 3, "given_up": 0}, {"used": 0, "given_up": 0})
    assert [flow["delivered_bytes"] for flow in many["flows"]] == [100_000] * 2


@pytest.mark.parametrize(
    ("options", "is_placed"),
    [
        ({"declare": True}, False),
        ({"declare": True, "lanes": 1}, True),
        ({"routing": "examples/least_loaded.py"}, True),
        ({"routing": "examples/least_loaded.py", "lanes": 4}, False),
    ],
)
def test_a_note_says_when_lanes_leave_nothing_to_place(options, is_placed):
    result = api.run("permutation", size="100KB", steps=2, **options)
    assert any(event.kind == "plan" for event in result.measured.events) == is_placed
    assert ["--lanes 1" in note for note in result.notes] == [True] * (not is_placed)


def test_a_fault_that_came_too_late_is_mentioned():
    result = api.run("permutation", size="1KB", faults=[{"kind": "controller_kill", "at": "1s"}])
    assert result.notes == ["the run ended before 1 of its 1 faults"]


def test_a_capture_holds_both_directions_in_order_and_changes_nothing(tmp_path):
    plain = prepare("permutation", size="100KB", topology="leaf-spine:leaves=2,spines=1,hosts=2", lanes=1)
    cable, path = plain.topology.cable_between("h0", "leaf0"), tmp_path / "h0.pcap"
    result = targets.run(replace(plain, captures=((cable, path),)), Keeper(0.5e-6))
    assert figures(result) == figures(targets.run(plain))
    frames = rdpcap(str(path))
    assert [frame.time for frame in frames] == sorted(frame.time for frame in frames)
    payloads = [frame for frame in frames if TTP in frame and frame[TTP].opcode == Opcode.PAYLOAD]
    assert sum(len(frame) - HEADER_BYTES for frame in payloads) == 2 * 100_000
    assert len({frame.src for frame in payloads}) == 2


def test_requests_on_vc_1_pass_an_incast():
    labels = api.run("incast", requests=400).labels()
    assert labels["request"].p99_slowdown < 1.1 < labels["bystander"].p99_slowdown
