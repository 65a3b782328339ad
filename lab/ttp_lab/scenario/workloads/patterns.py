"""Incast and permutation: flows that all start together."""

import numpy as np

from ttp_input.errors import InputError
from ttp_lab.flows import Flows, Ints, check_flow_count
from ttp_lab.scenario.workloads.stage import Stage
from ttp_topologies.cuts import nested_cuts

REQUEST_VC = 1
REQUEST_BYTES = 256


def permutation(stage: Stage, size: int | None = None) -> Flows:
    """Each host sends to one other, and receives from one other."""
    while ((dst := stage.rng.permutation(stage.hosts)) == stage.hosts).any():
        pass
    return Flows.of(stage.hosts, dst, size or stage.default_size(2_000_000), label="permutation")


def incast(
    stage: Stage,
    size: int | None = None,
    fan_in: int | None = None,
    bystanders: int | None = None,
    bystander_size: int | None = None,
    requests: int = 0,
) -> Flows:
    """Many hosts send to a victim, while bystanders send to its neighbours for as long."""
    victim, near, far = _around_a_victim(stage)
    others = len(near) + len(far)
    fan_in = fan_in or min(8, others)
    if fan_in > others:
        raise InputError(f"an incast of {fan_in} needs {fan_in + 1} hosts, and there are {others + 1}")
    room = (others - fan_in) // 2
    if bystanders is None:
        bystanders = min(3, room, len(near) or room)
    elif bystanders > room:
        raise InputError(f"beside an incast of {fan_in} there are hosts for only {room} bystanders")
    # Senders are taken from the far end, and the bystanders' receivers from the near one.
    hosts = np.concatenate([far, near])
    size = size or stage.default_size(2_000_000, fan_in)
    parts = [Flows.of(hosts[:fan_in], victim, size, label="incast")]
    if bystanders:
        src, dst = hosts[fan_in : fan_in + bystanders], hosts[-bystanders:]
        parts.append(Flows.of(src, dst, bystander_size or fan_in * size, label="bystander"))
    if requests:
        check_flow_count(requests)
        src = stage.rng.choice(hosts[:fan_in], requests)
        at_ps = np.sort(stage.rng.uniform(0, stage.wire_ps(fan_in * size), requests))
        parts.append(Flows.of(src, victim, REQUEST_BYTES, label="request", vc=REQUEST_VC, delay_ps=at_ps))
    return Flows.joined(parts)


def _around_a_victim(stage: Stage) -> tuple[int, Ints, Ints]:
    """A victim, the other hosts of its pod (its leaf, if there are no pods), and the rest, all shuffled."""
    hosts = stage.rng.permutation(stage.hosts)
    victim, others = int(hosts[0]), hosts[1:]
    pod = nested_cuts(stage.topology)[-1].of_host
    is_near = pod[others] == pod[victim]
    return victim, others[is_near], others[~is_near]
