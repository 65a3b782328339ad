"""What every target tells the controller about a scenario."""

from collections.abc import Callable, Sequence
from pathlib import Path

import ttp_p4
from ttp_controller.config import End, Options, PortSpec, SwitchSpec, Tenant
from ttp_controller.core import own_tables
from ttp_controller.pipeline import Pipeline
from ttp_controller.routing.policy import Policy
from ttp_controller.view.network import View
from ttp_controller.view.port import Event
from ttp_lab.scenario.model import Scenario, Transfer
from ttp_topologies.graph import Topology, host_mac
from ttpoe.planes import first_plane


def switch_specs(topology: Topology, address_of: Callable[[str], str], plane: int = 1) -> list[SwitchSpec]:
    """Device ids count from 1, in the topology's order, through all planes."""

    def ports(switch: str) -> dict[int, PortSpec]:
        cables = {number: topology.cables[port.cable] for number, port in topology.ports[switch].items()}
        return {
            number: PortSpec(cable.rate_bps, cable.buffer_frames, topology.payload_bytes)
            for number, cable in cables.items()
        }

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


def check_program(scenario: Scenario) -> None:
    """Refuse a P4 program that the controller can't use, or entries of a policy file that don't fit it.

    A live controller outlives its policy's mistakes, so the policy is first shown the fabric as it will be.
    """
    topology, program = scenario.topology, ttp_p4.load(Path(scenario.program) if scenario.program else None)
    pipeline, tables = Pipeline(program), own_tables(program, Policy(scenario.routing))
    for plane in topology.planes:
        view = View(switch_specs(topology, str, plane), options(scenario, plane), pipeline)
        for host, end in enumerate(host_ports(topology, plane)):
            view.hosts.add(host_mac(host), end)
        for (switch, number), port in view.cabling.ports.items():
            far = topology.ports[switch][number]
            port.peer = view.cabling.ports.get((far.peer, far.peer_port))
            port.on(Event.CROSSED)
        tables.desired(view)


def by_mac(
    phases: Sequence[Sequence[Transfer]], plane: int = 1, planes: int = 1
) -> list[list[tuple[int, int, int, int]]]:
    """What starts in this plane of a job's phases, as `Controller.declare` takes them."""
    whole = [[(host_mac(t.src), host_mac(t.dst), t.vc, t.size_bytes) for t in phase] for phase in phases]
    return [[each for each in phase if first_plane(*each[:3], planes) == plane] for phase in whole]
