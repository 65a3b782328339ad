"""An interface of this machine in the place of a fabric's host.

The interface is never moved, since the kernel destroys a tap or a veth along with its namespace. A macvlan
in the host's namespace takes over its frames, and tc passes them to and from the host's cable.
"""

import contextlib
import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from typing import Any

from ttp_input.errors import InputError, unknown
from ttp_lab.errors import LiveError
from ttp_lab.live.network import nodes
from ttp_lab.live.network.cables import CableEnd
from ttp_lab.live.network.layout import Layout
from ttp_lab.live.system import processes, state
from ttp_lab.live.system.namespace import Namespace

CHECK_INTERVAL_S = 0.2
HERE = Namespace(os.getpid())


@contextlib.contextmanager
def attached(layout: Layout, host: str, interfaces: Sequence[str]) -> Iterator[None]:
    """The first interface takes the host's port in the first plane, and so on."""
    planes = layout.topology.planes
    if len(interfaces) > len(planes):
        raise InputError(f"give at most one interface for each plane; the fabric has {len(planes)}")
    with layout.reserved(host), contextlib.ExitStack() as stack:
        for plane, name in zip(planes, interfaces, strict=False):
            stack.enter_context(_spliced(_unused_interface(name), layout.end(host, plane)))
        yield


def wait(layout: Layout, interfaces: Sequence[str]) -> str:
    """Returns when the fabric or an interface is gone, and says which."""
    indexes = {socket.if_nametoindex(name): name for name in interfaces}
    while layout.claim in state.running():
        for index in indexes.keys() - dict(socket.if_nameindex()).keys():
            return f"{indexes[index]} is gone"
        time.sleep(CHECK_INTERVAL_S)
    return "the fabric is down"


def _unused_interface(name: str) -> dict[str, Any]:
    """Its description by `ip`. One that the machine uses is refused, as it would lose all its frames."""
    known = {each["ifname"]: each for each in json.loads(HERE.run("ip", "-json", "address"))}
    if name not in known:
        raise InputError(unknown("interface", name, known))
    found: dict[str, Any] = known[name]
    if found["link_type"] != "ether":
        raise InputError(f"{name} is not an Ethernet interface; use a tap, a veth or a NIC")
    if "master" in found:
        raise InputError(f"{name} is a port of {found['master']}; take it out of that first")
    for address in (each["local"] for each in found["addr_info"] if each["scope"] != "link"):
        raise InputError(
            f"this machine has the address {address} on {name}, and would be cut off there; "
            "remove the address, or use another interface"
        )
    return found


@contextlib.contextmanager
def _spliced(interface: dict[str, Any], end: CableEnd) -> Iterator[None]:
    name, inside, stand_in = interface["ifname"], end.namespace, f"attached{end.port}"
    with contextlib.ExitStack() as stack:
        try:
            place = ["link", name, "name", stand_in, "netns", str(inside.pid)]
            HERE.run("ip", "link", "add", *place, "type", "macvlan", "mode", "passthru")
        except LiveError as error:
            raise LiveError(f"{name} can't be attached, perhaps because it already is: {error}") from None
        stack.callback(_announce, end)
        stack.enter_context(_afterwards(inside, "ip", "link", "delete", stand_in))
        if "UP" not in interface["flags"]:
            stack.enter_context(_afterwards(HERE, "ip", "link", "set", "dev", name, "down"))
            HERE.run("ip", "link", "set", "dev", name, "up")
        stack.enter_context(_afterwards(inside, "tc", "filter", "delete", "dev", end.interface, "ingress"))
        _redirect(inside, stand_in, end.interface)
        _redirect(inside, end.interface, stand_in)
        nodes.bring_up(inside, [stand_in], interface["mtu"])
        inside.run("ip", "link", "set", stand_in, "promisc", "on")  # else it filters multicast
        yield


def _redirect(namespace: Namespace, source: str, target: str) -> None:
    namespace.run("tc", "qdisc", "replace", "dev", source, "clsact")
    every_frame = ["ingress", "protocol", "all", "u32", "match", "u32", "0", "0"]
    action = ["action", "mirred", "egress", "redirect", "dev", target]
    namespace.run("tc", "filter", "add", "dev", source, *every_frame, *action)


@contextlib.contextmanager
def _afterwards(namespace: Namespace, *command: str) -> Iterator[None]:
    """Runs a command on leaving. It waits in a process of its own, so it runs even after a SIGKILL.

    That process keeps the namespace alive, and is not among those that end with the fabric.
    """
    with subprocess.Popen(
        namespace.command(["sh", "-c", 'read _; exec "$@"', "sh", *command]),
        env={key: value for key, value in os.environ.items() if key != processes.TOKEN_VARIABLE},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,  # what it should undo may be gone already
        start_new_session=True,
    ):
        yield


def _announce(end: CableEnd) -> None:
    with contextlib.suppress(OSError):  # the fabric is down
        end.announce()
