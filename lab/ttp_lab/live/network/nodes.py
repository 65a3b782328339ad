"""Mininet's classes, held to a fabric's own namespaces and marked with its token."""

import contextlib
import resource
import subprocess
from collections.abc import Iterable, Iterator
from typing import Any

import mininet.link
import mininet.log
import mininet.net
import mininet.node

from ttp_lab.errors import LiveError
from ttp_lab.live.network import iperf
from ttp_lab.live.system import processes
from ttp_lab.live.system.namespace import Namespace
from ttp_lab.live.system.state import Claim


class Host(mininet.node.Host):  # type: ignore[misc]
    """A shell in a new network namespace."""

    @property
    def namespace(self) -> Namespace:
        return Namespace(self.pid)

    def _popen(self, cmd: list[str], **params: Any) -> Any:
        return super()._popen(cmd, **{"env": self.params["claim"].environment()} | params)


class Switch(mininet.node.Switch):  # type: ignore[misc]
    """A shell in the namespace that all switches share. The fabric starts the switch's program."""

    def _popen(self, cmd: list[str], **params: Any) -> Any:
        command = self.params["shared"].command(cmd)
        return super()._popen(command, **{"env": self.params["claim"].environment()} | params)


class Interface(mininet.link.Intf):  # type: ignore[misc]
    def config(self, **_params: Any) -> None:
        """Leaves it down, for `bring_up`. It got its MAC address when it was made."""


class Network(mininet.net.Mininet):  # type: ignore[misc]
    def __init__(self, claim: Claim) -> None:
        # Mininet's own set-up changes sysctls of the whole machine, which are read-only in a container.
        # It looks for this flag on its own class, not on ours.
        mininet.net.Mininet.inited = True
        super().__init__(controller=None, build=False)
        self._claim = claim
        self.switch_holder = Host("switches", claim=claim)
        self.switch_namespace = self.switch_holder.namespace
        self.switch_namespace.run("ip", "link", "set", "lo", "up")

    def add_host(self, name: str, ip: str | None) -> Host:
        host: Host = self.addHost(name, cls=Host, claim=self._claim, ip=ip)
        return host

    def add_switch(self, name: str, device_id: int) -> None:
        self.addSwitch(
            name, cls=Switch, claim=self._claim, shared=self.switch_namespace, dpid=f"{device_id:x}"
        )

    def iperf(
        self,
        hosts: list[Host] | None = None,
        l4Type: str = "TCP",
        udpBw: str = "10M",
        seconds: int = 5,
        port: int = 5001,
    ) -> list[str] | None:
        """Behind `iperf` and `iperfudp`. Mininet's own kills every process of that name on the machine."""
        client, server = hosts or (self.hosts[0], self.hosts[-1])
        udp_rate = udpBw if l4Type == "UDP" else None
        mininet.log.output(f"*** Iperf: testing {l4Type} bandwidth between {client} and {server}\n")
        try:
            rates_bps = iperf.measure(client, server, udp_rate, seconds, port)
        except LiveError as error:
            mininet.log.error(f"{error}\n")
            return None
        result = [*filter(None, [udp_rate]), *(f"{rate / 1e6:.3f} Mbits/sec" for rate in rates_bps)]
        mininet.log.output(f"*** Results: {result}\n")
        return result


@contextlib.contextmanager
def network(claim: Claim) -> Iterator[Network]:
    """An empty network. Leaving it ends all of the fabric's processes, and with them its namespaces."""
    # Each of Mininet's shells takes two descriptors.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65536), most))
    net = Network(claim)
    try:
        yield net
    finally:
        # Far quicker than Mininet's stop(), which deletes the veths one by one.
        processes.end_all(claim.token)
        for node in [net.switch_holder, *net.values()]:
            node.cleanup()


def bring_up(namespace: Namespace, interfaces: Iterable[str], mtu: int) -> None:
    """Brings interfaces up in silence: without a link-local address, IPv6 has nothing to announce."""
    names = list(interfaces)
    # Netlink works where /proc/sys is read-only. Only a kernel without IPv6 refuses, and it is silent anyway.
    _ip_batch(namespace, [f"link set {name} addrgenmode none" for name in names], check=False)
    _ip_batch(namespace, [f"link set {name} mtu {mtu} up" for name in names], check=True)


def disable_offloads(namespace: Namespace, interface: str) -> None:
    """A veth leaves checksums and segmentation to hardware that isn't there, which breaks TCP."""
    namespace.run("ethtool", "--offload", interface, "tx", "off", "rx", "off", "gso", "off", "gro", "off")


def _ip_batch(namespace: Namespace, commands: list[str], check: bool) -> None:
    command = namespace.command(["ip", "-batch", "-"])
    subprocess.run(command, input="\n".join(commands) + "\n", text=True, capture_output=True, check=check)
