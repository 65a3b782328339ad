"""Workloads whose flows arrive at random times."""

from dataclasses import replace

import numpy as np

from ttp_input.errors import InputError
from ttp_lab.dependencies import RECEIVED, flow_event
from ttp_lab.flows import MAX_TIME_S, PS_PER_S, Flows, check_flow_count
from ttp_lab.scenario.formats.sizes import Sizes, web_search
from ttp_lab.scenario.workloads.collectives import allreduce
from ttp_lab.scenario.workloads.patterns import REQUEST_BYTES, REQUEST_VC
from ttp_lab.scenario.workloads.stage import Stage

FLOWS_PER_HOST = 50
#: In the background, flows arrive for this many times the others' ideal.
_BACKGROUND_MARGIN = 4


def poisson(
    stage: Stage,
    sizes: Sizes | None = None,
    load: float = 0.6,
    flows: int | None = None,
    duration: int | None = None,
) -> Flows:
    """Flows between random pairs, whose payloads come to the share `load` of the hosts' cables."""
    if load == 0:
        raise InputError("the load must be above 0")
    if flows and duration:
        raise InputError("give flows or duration, not both")
    if stage.foreground_ps and not (flows or duration):
        duration = _BACKGROUND_MARGIN * stage.foreground_ps
    sizes = sizes or _default_sizes(stage, load)
    ranks = len(stage.hosts)
    gap_ps = stage.wire_ps(sizes.mean_bytes) / load / ranks
    count = flows or (max(1, round(duration / gap_ps)) if duration else FLOWS_PER_HOST * ranks)
    check_flow_count(count)
    if count * gap_ps > MAX_TIME_S * PS_PER_S:
        raise InputError("at this load the flows would take over a day to arrive")
    src = stage.rng.integers(ranks, size=count)
    dst = (src + stage.rng.integers(1, ranks, size=count)) % ranks
    at_ps = np.cumsum(stage.rng.exponential(gap_ps, count))
    size_bytes = sizes.draw(stage.rng, count)
    made = Flows.of(
        stage.hosts[src], stage.hosts[dst], size_bytes, label="poisson", delay_ps=at_ps - at_ps[0]
    )
    return replace(made, notes=sizes.notes)


def _default_sizes(stage: Stage, load: float) -> Sizes:
    sizes = web_search()
    mean_bytes = round(sizes.mean_bytes)
    scale = stage.default_size(mean_bytes, FLOWS_PER_HOST / load) / mean_bytes
    return sizes._replace(size_bytes=sizes.size_bytes * scale)


def kvcache(
    stage: Stage, size: int | None = None, cache_size: int | None = None, layers: int = 8, requests: int = 4
) -> Flows:
    """Half the hosts train. The others, in pairs, ask for KV caches and receive them a layer at a time."""
    if len(stage.hosts) < 4:
        raise InputError("KV caches beside training need at least 4 hosts")
    pairs = len(stage.hosts) // 4
    check_flow_count(pairs * requests * (layers + 1))
    decode, prefill, trainers = np.split(stage.rng.permutation(stage.hosts), [pairs, 2 * pairs])
    training = allreduce(replace(stage, hosts=trainers), size)
    training_ps = stage.wire_ps(training.size_bytes.sum() / len(trainers))
    layer_bytes = -(-(cache_size or stage.default_size(4_000_000, 2 * requests)) // layers)

    # A row for each request: the request itself, then each layer, which waits for the one before.
    flow = np.arange(pairs * requests * (layers + 1)).reshape(-1, layers + 1)
    is_layer = np.broadcast_to(np.arange(layers + 1) > 0, flow.shape)
    decode, prefill = (np.repeat(hosts, requests)[:, None] for hosts in (decode, prefill))
    serving = Flows.of(
        np.where(is_layer, prefill, decode),
        np.where(is_layer, decode, prefill),
        np.where(is_layer, layer_bytes, REQUEST_BYTES),
        job="serving",
        delay_ps=np.where(is_layer, 0, stage.rng.uniform(0, training_ps, (len(flow), 1))),
        wait_flow=flow[:, 1:],
        wait_event=flow_event(flow[:, :-1], RECEIVED),
    )
    serving = replace(
        serving,
        vc=np.where(is_layer.ravel(), serving.vc, REQUEST_VC),
        label=is_layer.ravel().astype(np.int64),
        labels=("request", "kvcache"),
    )
    return Flows.joined([replace(training, jobs=("training",)), serving])
