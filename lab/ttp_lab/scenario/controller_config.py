"""What every target tells the controller about a scenario, and how it reports what happened."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

from ttp_controller.config import End, Options, PortSpec, SwitchSpec, Tenant
from ttp_controller.decisions import Decision
from ttp_controller.reports import REMEMBERED, Hop, LinkKey
from ttp_controller.view import View
from ttp_lab.faults import REPAIRS, Fault
from ttp_lab.faults import describe_fault as describe_fault
from ttp_lab.results.measurements import Event, Passage, Sighting
from ttp_lab.scenario.model import Scenario, Transfer
from ttp_p4 import Program
from ttp_topologies.graph import Topology, host_mac
from ttpoe.planes import first_plane


def switch_specs(topology: Topology, address_of: Callable[[str], str], plane: int = 1) -> list[SwitchSpec]:
    """Device ids count from 1, in the topology's order, through all planes."""

    def ports(switch: str) -> dict[int, PortSpec]:
        cables = {number: topology.cables[port.cable] for number, port in topology.ports[switch].items()}
        return {number: PortSpec(cable.rate_bps, cable.buffer_frames) for number, cable in cables.items()}

    return [
        SwitchSpec(name, address_of(name), device_id, ports(name))
        for device_id, name in enumerate(topology.switches, 1)
        if topology.plane_of[name] == plane
    ]


def host_ports(topology: Topology, plane: int = 1) -> tuple[End, ...]:
    """The switches' ports that must never be trusted. Who is behind them the controller has to learn."""
    ports = (topology.ports[host][plane] for host in topology.hosts)
    return tuple((port.peer, port.peer_port) for port in ports)


def options(scenario: Scenario, plane: int = 1) -> Options:
    topology = scenario.topology
    tenants = []
    for tenant in scenario.tenants:
        ports = [topology.ports[topology.hosts[host]][plane] for host in tenant.hosts]
        ends = tuple((port.peer, port.peer_port) for port in ports)
        tenants.append(Tenant(tenant.name, ends, tenant.rate_bps))
    given = {"host_ports": host_ports(topology, plane), **scenario.controller}
    return Options(routing=scenario.routing, seed=scenario.seed, tenants=tuple(tenants), **given)


def by_mac(
    phases: Sequence[Sequence[Transfer]], plane: int = 1, planes: int = 1
) -> list[list[tuple[int, int, int, int]]]:
    """What starts in this plane of a job's phases, as `Controller.declare` takes them."""
    whole = [[(host_mac(t.src), host_mac(t.dst), t.vc, t.size_bytes) for t in phase] for phase in phases]
    return [[each for each in phase if first_plane(*each[:3], planes) == plane] for phase in whole]


def event_of(decision: Decision, origin_ns: float) -> Event:
    return Event((decision.time_ns - origin_ns) / 1e9, decision.kind, decision.text)


def placements_in_force(view: View) -> Mapping[LinkKey, tuple[int, ...]]:
    return view.planner.placements if view.options.adaptive else {}


def sighting_of(view: View, link: LinkKey, hops: Sequence[Hop]) -> Sighting:
    return sighting(view.name_of, placements_in_force(view), link, hops)


def sighting(
    names: Mapping[int, str],
    placements: Mapping[LinkKey, tuple[int, ...]],
    link: LinkKey,
    hops: Sequence[Hop],
) -> Sighting:
    passages = [_passage(names.get(hop.node, ""), hop) for hop in hops]
    route = tuple([hop.egress_port for hop in hops[:-1]])
    return Sighting(link, tuple(passages), placements.get(link) == route)


@lru_cache(REMEMBERED)
def _passage(switch: str, hop: Hop) -> Passage:
    return Passage(switch, hop.egress_port, hop.latency_us, hop.queue_frames)


def moves_in(event_counts: Sequence[int], program: Program) -> int:
    """From the P4 counter `events`."""
    events = program.constants("Event")
    return sum(int(event_counts[index]) for name, index in events.items() if name.startswith("MOVE_"))


def slot_notes(event_counts: Sequence[int], program: Program) -> list[str]:
    """From the P4 counter `events`."""
    frames = int(event_counts[program.constants("Event")["UNTRACKED"]])
    what = "their TTP links had no adaptive routing, failover or telemetry there"
    return [f"{frames:,} frames found no free slot in a leaf: {what}"] if frames else []


def fault_notes(scenario: Scenario, applied: Sequence[Fault], is_complete: bool) -> list[str]:
    """What a run's user must know of the faults that did not happen. `is_complete` if all steps ran."""
    notes = [describe_fault(fault, scenario.topology) for fault in applied if fault.refusal]
    planned, done = (sum(f.kind not in REPAIRS for f in faults) for faults in (scenario.faults, applied))
    if done < planned and is_complete:
        notes.append(f"the run ended before {planned - done:,} of its {planned:,} faults")
    return notes
