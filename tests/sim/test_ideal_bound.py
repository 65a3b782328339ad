"""No simulated step or flow beats its ideal, on fabrics and traffic drawn at random."""

from dataclasses import replace

import numpy as np
import pytest

from ttp_lab import api
from ttp_lab.flows import Flows
from ttp_lab.runner import targets
from ttp_topologies.load import load
from ttpoe.wire import CHUNK_BYTES

SHAPES = [
    "leaf-spine:leaves=2,spines=1,hosts=4",
    "leaf-spine:leaves=3,spines=3,hosts=2",
    "leaf-spine:leaves=2,spines=2,hosts=3,planes=2",
    "fat-tree:k=4,missing=10%",
]
WORKLOADS = [
    ("permutation", {}),
    ("incast", {"fan_in": 3, "requests": 5}),
    ("allreduce", {}),
    ("allreduce", {"algorithm": "halving-doubling", "rendezvous": True}),
    ("alltoall", {"parallel": 2, "shuffle": True}),
    ("alltoall", {}),
]


def pick(rng, *options):
    return options[rng.integers(len(options))]


def fabric(rng):
    topology = load(pick(rng, *SHAPES))
    rates = pick(rng, [100], [800], [25, 100], [56, 100, 400])
    delays = pick(rng, [100], [1000], [100, 1000, 20_000])
    loss = pick(rng, 0, 0, 0, 0.001)
    cables = [
        replace(cable, rate_bps=pick(rng, *rates) * 10**9, delay_ns=pick(rng, *delays), loss=loss)
        for cable in topology.cables
    ]
    return replace(topology, cables=tuple(cables))


def tangle(rng, hosts):
    """Flows of all sizes and VCs, which wait for all or some of a few earlier ones."""
    count, hosts = rng.integers(1, 30), rng.permutation(hosts)[: rng.integers(2, 7)]
    src, dst = np.array([rng.choice(hosts, 2, replace=False) for _ in range(count)]).T
    events = [rng.permutation(2 * flow)[: rng.integers(3)] for flow in range(count)]
    flows = Flows.of(
        src,
        dst,
        np.exp(rng.uniform(0, 13, count)) if rng.integers(2) else rng.integers(1, 200_000, count),
        vc=rng.integers(3, size=count),
        delay_ps=rng.integers(pick(rng, 1, 10**7), size=count),
        wait_flow=np.repeat(np.arange(count), [len(each) for each in events]),
        wait_event=np.concatenate(events),
    )
    return replace(flows, needs=np.minimum(flows.needs, rng.integers(1, 4, count)))


def drawn(seed):
    rng = np.random.default_rng(seed)
    name, parameters = pick(rng, *WORKLOADS)
    scenario = api.prepare(
        name,
        topology=fabric(rng),
        size=pick(rng, 64, 4096, 30_000, 200_000),
        routing=pick(rng, "ecmp", "adaptive", "adaptive", "spray"),
        cc=pick(rng, "fixed", "ecn"),
        counting=pick(rng, "wire", "wire", "packets"),
        steps=2,
        seed=seed,
        **parameters,
    )
    if rng.integers(2):
        flows = tangle(rng, scenario.topology.host_count)
        payload_bytes = pick(rng, 1024, 8192, 100)
        topology = scenario.topology.with_room_for(payload_bytes)
        return replace(scenario, topology=topology, flows=flows, payload_bytes=payload_bytes)
    return scenario


@pytest.mark.parametrize("seed", range(40))
def test_no_step_and_no_flow_beats_its_ideal(seed):
    result = targets.run(drawn(seed))
    assert not result.errors
    assert min(step.over_ideal for step in result.steps) >= 1
    assert result.slowdown.min() >= 1


@pytest.mark.parametrize(
    ("workload", "size"), [("permutation", "2MB"), ("allreduce", "4MB"), ("incast", "500KB")]
)
def test_a_run_that_nothing_hinders_comes_close(workload, size):
    options = {"size": size, "topology": "leaf-spine:leaves=1,spines=1,hosts=4", "cc": "fixed"}
    plain, chunked = (api.run(workload, lanes=lanes, **options).steps[0].over_ideal for lanes in (1, "auto"))
    assert 1 <= plain < 1.01
    assert 1 <= chunked < 1.01 * 1024 / (1024 - CHUNK_BYTES)
