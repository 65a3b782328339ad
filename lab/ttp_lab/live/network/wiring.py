"""A Topology as a Mininet network."""

from ipaddress import IPv4Address, IPv4Interface

from ttp_input.errors import InputError
from ttp_lab.live.network import nodes
from ttp_lab.live.network.cables import CableEnd
from ttp_lab.live.network.layout import Layout
from ttp_lab.live.switches.plan import Discipline, LiveTarget, QueueLimit, SwitchPlan, fabric_mtu
from ttp_lab.live.system.state import Claim
from ttp_topologies.graph import Topology, host_ip, host_mac
from ttpoe.wire import format_mac, host_mtu

MAX_LIVE_HOSTS = 256
MAX_LIVE_SWITCHES = 128
LONGEST_INTERFACE_NAME = 15


def check(topology: Topology) -> None:
    if topology.host_count > MAX_LIVE_HOSTS or len(topology.switches) > MAX_LIVE_SWITCHES:
        raise InputError(
            f"{topology.name} has {topology.host_count} hosts and {len(topology.switches)} switches; a live "
            f"target takes {MAX_LIVE_HOSTS} and {MAX_LIVE_SWITCHES}, so use `--target sim`"
        )
    if len(topology.host_ports) > len(topology.planes):
        raise InputError(
            f"the hosts of {topology.name} have several ports in one fabric, which only `sim` runs"
        )


def build(
    net: nodes.Network, claim: Claim, topology: Topology, target: LiveTarget, counting: Discipline
) -> Layout:
    """Makes the hosts and cables, and plans the switches without starting them."""
    device_ids = {name: number for number, name in enumerate(topology.switches, start=1)}
    for index, name in enumerate(topology.hosts):
        net.add_host(name, _address(topology, index, 1))
    for name, device_id in device_ids.items():
        net.add_switch(name, device_id)

    def end(node: str, port: int) -> CableEnd:
        if node in device_ids:
            return CableEnd(node, port, _interface(node, device_ids[node], port), net.switch_namespace)
        ip = IPv4Interface(_address(topology, topology.host_index[node], port)).ip
        return CableEnd(node, port, f"{node}-eth{port - 1}", net[node].namespace, ip)

    ends = [(end(cable.a, cable.a_port), end(cable.b, cable.b_port)) for cable in topology.cables]
    for a, b in ends:
        _join(net, a, b, topology)
    layout = Layout(claim, target, counting, topology, {}, ends)
    layout.switches.update({name: _plan(layout, name, number) for name, number in device_ids.items()})
    _configure(net, layout)
    return layout


def _address(topology: Topology, host: int, plane: int) -> str:
    """Each plane is a subnet: 10.0.0.0/16, 10.1.0.0/16 and so on."""
    if len(topology.planes) == 1:
        return f"{host_ip(host)}/8"
    return f"{IPv4Address(host_ip(host)) + (plane - 1 << 16)}/16"


def _interface(switch: str, device_id: int, port: int) -> str:
    name = f"{switch}-eth{port}"
    return name if len(name) <= LONGEST_INTERFACE_NAME else f"_{device_id}-eth{port}"


def _join(net: nodes.Network, a: CableEnd, b: CableEnd, topology: Topology) -> None:
    host = topology.host_index.get(a.node)
    addresses = {} if host is None else {"addr1": format_mac(host_mac(host))}
    net.addLink(
        a.node,
        b.node,
        port1=a.port if host is None else a.port - 1,
        port2=b.port,
        intfName1=a.interface,
        intfName2=b.interface,
        intf=nodes.Interface,
        **addresses,
    )


def _plan(layout: Layout, name: str, device_id: int) -> SwitchPlan:
    topology = layout.topology
    cables = {number: topology.cables[port.cable] for number, port in topology.ports[name].items()}
    return SwitchPlan(
        name=name,
        device_id=device_id,
        address=f"unix:{layout.claim.folder}/switch{device_id}.sock",
        discipline=layout.counting,
        interfaces={port: layout.end(name, port).interface for port in cables},
        limits={
            port: QueueLimit.of(cable.rate_bps, cable.buffer_frames, layout.counting, topology.frame_bits)
            for port, cable in cables.items()
        },
    )


def _configure(net: nodes.Network, layout: Layout) -> None:
    at_switches = [name for plan in layout.switches.values() for name in plan.interfaces.values()]
    topology = layout.topology
    nodes.bring_up(net.switch_namespace, at_switches, fabric_mtu(topology.payload_bytes))
    at_hosts = [layout.end(host, plane) for host in topology.hosts for plane in topology.planes]
    for end in at_hosts:
        nodes.disable_offloads(end.namespace, end.interface)
        nodes.bring_up(end.namespace, [end.interface], host_mtu(topology.payload_bytes))
    net.build()
    for end in (end for end in at_hosts if end.port > 1):
        net[end.node].setIP(_address(topology, topology.host_index[end.node], end.port), intf=end.interface)
    for cable, ends in zip(layout.topology.cables, layout.ends, strict=True):
        for end in ends if cable.loss else ():
            end.set_loss(cable.loss)
