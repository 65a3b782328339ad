"""The controller against real switches and endpoints, in virtual time."""

import random

from ttp_lab.faults import Fault, FaultKind
from ttp_lab.flows import Flows
from ttp_lab.sim.fabric import SimFabric
from ttp_topologies.load import load

SMALL = "leaf-spine:leaves=2,spines=2,hosts=2"


def booted(spec="fat-tree:k=4", **settings):
    return SimFabric.booted(load(spec), **settings)


def permutation(fabric, size_bytes, seed=0):
    hosts = list(range(fabric.topology.host_count))
    random.Random(seed).shuffle(hosts)
    return fabric.connect(Flows.of(hosts, hosts[1:] + hosts[:1], size_bytes))


def step_s(fabric, traffic):
    """Run a step and the pause after it."""
    assert fabric.run_step(traffic)
    assert not traffic.problems()
    outcome = traffic.outcome()
    fabric.run_for(0.02)
    return (outcome.end_ps.max() - outcome.start_ps.min()) * 1e-12


def cause(fabric, kind, **what):
    fabric.apply(Fault(kind, 0, **what))


def said(fabric, kind):
    return [decision.text for decision in fabric.controller.decisions if decision.kind == kind]


def now_ns(fabric):
    return round(fabric.now_s * 1e9)


def frame(src, dst=2**48 - 1, ether_type=0x1234):
    return (dst.to_bytes(6) + src.to_bytes(6) + ether_type.to_bytes(2)).ljust(64, b"\0")


def ends_of(fabric, cable):
    cable = fabric.topology.cables[cable]
    ports = fabric.controller.view.cabling.ports
    return [ports[cable.a, cable.a_port], ports[cable.b, cable.b_port]]


def restart(fabric):
    cause(fabric, FaultKind.CONTROLLER_KILL)
    cause(fabric, FaultKind.CONTROLLER_START)


def cut_off(fabric, switch):
    """The switch loses its controller and keeps forwarding. Gives what mends that."""
    plane = fabric.planes[0]
    device = plane.devices[switch]
    plane.stop_switch(switch)

    def mend():
        plane.devices[switch] = device
        plane.controller.connected(switch, now_ns(fabric))

    return mend


def stand_in(fabric, host, react):
    """The host's endpoint hears nothing more. `react` is given each frame instead."""
    fabric.watch(host, 1, absorb=True)
    far = fabric.topology.ports[host][1]
    fabric.timeline.listen(fabric.network.end(far.peer, far.peer_port), lambda tapped: react(tapped.data))


def relay(fabric, one, other):
    """Each host passes all that it gets to the other's port, just as a cable between the two ports would."""
    stand_in(fabric, one, lambda data: fabric.send(other, data))
    stand_in(fabric, other, lambda data: fabric.send(one, data))
