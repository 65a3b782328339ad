"""`ttpfabric attach`."""

import contextlib
import signal
from typing import Annotated

from typer import Argument

from ttp_lab.cli import live_options
from ttp_topologies.graph import host_name


def attach(
    host: Annotated[str, Argument(metavar="HOST", help="The host whose place is taken, such as h0.")],
    interfaces: Annotated[
        list[str],
        Argument(metavar="INTERFACE...", help="A tap, a veth or a NIC. With several planes, one for each."),
    ],
    fabric: live_options.Fabric = None,
) -> None:
    """Plug a VM or a real machine into a running fabric, in a host's place, until Ctrl-C."""
    from ttp_lab.live.fabric.running import find
    from ttp_lab.live.network.attach import attached, wait

    layout = find(fabric).layout
    host = host_name(layout.topology.host(host))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with attached(layout, host, interfaces), contextlib.suppress(KeyboardInterrupt):
        print(f"{' and '.join(interfaces)} attached in the place of {host}; Ctrl-C ends that.", flush=True)
        print(wait(layout, interfaces))
