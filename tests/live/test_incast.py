"""The incast of `ttpfabric up --incast` suits the fabric's shape and rate."""

import pytest

from ttp_lab import api
from ttp_lab.live.fabric.incast import traffic_arguments
from ttp_lab.runner.targets import prepare
from ttp_topologies.load import load
from ttpoe.wire import FULL_FRAME_BITS

COMPOSE = "leaf-spine:leaves=2,spines=2,hosts=4"


def slow(shape, frames_per_s):
    return load(f"{shape},rate={frames_per_s * FULL_FRAME_BITS},buffer=64,delay=5ms")


@pytest.mark.parametrize(
    ("shape", "senders", "bystanders"),
    [
        (COMPOSE, 3, 1),
        ("fat-tree:k=4", 8, 3),
        ("leaf-spine:leaves=2,spines=1,hosts=1", 1, 0),
        ("leaf-spine:leaves=2,spines=2,hosts=3", 3, 1),
        ("leaf-spine:leaves=6,spines=2,hosts=1", 3, 1),
    ],
)
@pytest.mark.parametrize("frames_per_s", [6, 30, 2000])
def test_a_step_lasts_seconds_and_has_bystanders_where_there_is_room(
    shape, senders, bystanders, frames_per_s
):
    topology = slow(shape, frames_per_s)
    flows = prepare(traffic_arguments(topology, True)[0], topology=topology).flows
    to_victim = flows.dst == flows.dst[0]
    assert (to_victim.sum(), (~to_victim).sum()) == (senders, bystanders)
    assert 2.9 < flows.size_bytes[to_victim].sum() / 1024 / frames_per_s <= 12


@pytest.mark.parametrize("seed", range(1, 5))
def test_on_composes_fabric_the_controller_frees_the_bystander(seed):
    topology = slow(COMPOSE, 20)
    workload, *options = traffic_arguments(topology, False)
    assert "--lanes=1" in options
    measured = api.run(
        workload, topology=topology, counting="packets", steps=3, pause="1.5s", lanes=1, seed=seed
    ).measured
    assert any(event.kind == "plan" and "moving 0" not in event.text for event in measured.events)
    assert measured.end_s[-1, -1] - measured.start_s[-1, -1] < 1.05 * 200 / 20
