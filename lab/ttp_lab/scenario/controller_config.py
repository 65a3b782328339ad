"""What every target tells the controller about a scenario."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import ttp_p4
from ttp_controller.config import End, Options, PortSpec, SwitchSpec, Tenant
from ttp_controller.core import own_tables
from ttp_controller.pipeline import Pipeline
from ttp_controller.routing.policy import Policy
from ttp_controller.view.network import View
from ttp_controller.view.port import Event
from ttp_input.parameters import Spec
from ttp_lab.scenario.endpoint_config import common_settings
from ttp_lab.scenario.model import Scenario, Transfer
from ttp_topologies.graph import Topology, host_mac
from ttpoe.planes import first_plane

#: In round trips. At 100 Gb/s and 12.5 us, marking starts at 400 KB, and its chance is 0.2 at 1,600 KB.
_ROCE_RAMP = 2.56, 40.96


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
    return tuple(_attached(topology, range(topology.host_count), plane).values())


def _attached(topology: Topology, hosts: Iterable[int], plane: int) -> dict[int, End]:
    """Where these hosts' addresses are in a plane."""
    numbers = topology.ports_in(plane)
    ports = ((host, n, topology.ports[topology.hosts[host]][n]) for host in hosts for n in numbers)
    return {topology.mac_of(host, number): (port.peer, port.peer_port) for host, number, port in ports}


def options(scenario: Scenario, plane: int = 1) -> Options:
    topology = scenario.topology
    tenants = []
    for tenant in scenario.tenants:
        ends = tuple(_attached(topology, tenant.hosts, plane).values())
        tenants.append(Tenant(tenant.name, ends, tenant.rate_bps))
    given = {"host_ports": host_ports(topology, plane), **scenario.controller}
    given |= _for_rivals(scenario)
    return Options(routing=scenario.routing, seed=scenario.seed, tenants=tuple(tenants), **given)


def _for_rivals(scenario: Scenario) -> dict[str, Any]:
    """The thresholds that RoCE's and Ultra Ethernet's fabrics are published with, unless others are given."""
    given, is_lossless = scenario.controller, scenario.flow_control != "none"
    if not is_lossless and scenario.receiver == "in-order":
        return {}
    round_trip_s = common_settings(scenario.topology).base_rtt_ns * 1e-9
    if not is_lossless:
        return {"trimming": given.get("trimming", True), "trim_delay_s": round_trip_s}
    is_roce = Spec.of(scenario.cc).name in ("dcqcn", "dcqcn_nic")
    ramp_s = tuple(each * round_trip_s for each in _ROCE_RAMP) if is_roce else None
    # No queue is ever full, so nothing is trimmed.
    return {"lossless": True, "trimming": False, "ecn_delay_s": given.get("ecn_delay_s") or ramp_s}


def check_program(scenario: Scenario) -> None:
    """Refuse a P4 program that the controller can't use, or entries of a policy file that don't fit it.

    A live controller outlives its policy's mistakes, so the policy is first shown the fabric as it will be.
    """
    topology, program = scenario.topology, ttp_p4.load(Path(scenario.program) if scenario.program else None)
    pipeline, tables = Pipeline(program), own_tables(program, Policy(scenario.routing))
    for plane in topology.planes:
        view = View(switch_specs(topology, str, plane), options(scenario, plane), pipeline)
        for mac, end in _attached(topology, range(topology.host_count), plane).items():
            view.hosts.add(mac, end)
        for (switch, number), port in view.cabling.ports.items():
            far = topology.ports[switch][number]
            port.peer = view.cabling.ports.get((far.peer, far.peer_port))
            port.on(Event.CROSSED)
        tables.desired(view)


def by_mac(
    phases: Sequence[Sequence[Transfer]], topology: Topology, plane: int = 1
) -> list[list[tuple[int, int, int, int]]]:
    """What starts in this plane of a job's phases, as `Controller.declare` takes them."""
    own, ports = topology.ports_in(plane), len(topology.host_ports)
    return [
        [
            (topology.mac_of(src, port), topology.mac_of(dst, port), vc, size_bytes)
            for src, dst, vc, size_bytes in phase
            if (port := first_plane(host_mac(src), host_mac(dst), vc, ports)) in own
        ]
        for phase in phases
    ]
