"""What the controller leaves in the switches for its successor, as the metadata of table entries.

| entry | metadata |
|---|---|
| a port's in `egress_ports` | where its cable leads, and which of the two ends are drained |
| an address's in `own_hosts` | its IP address |
| `leaf_settings` | the declared transfers that start at that leaf |

Each begins with the number of its form. One that can't be read is someone else's, and is overwritten.
"""

import contextlib
import json
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterable
from itertools import compress

from ttp_controller.routing.jobs import Job, Transfer
from ttp_controller.view.network import View
from ttp_controller.view.port import Port

_FORM = b"\x01"
_PORT = struct.Struct("!cHB??")


def of_port(view: View, port: Port) -> bytes:
    """Both ends tell of a drain, since the switch that is drained is likely to be switched off."""
    if port.far_end is None:
        return _PORT.pack(_FORM, 0, 0, True, False) if port.drained else b""
    far = view.cabling.ports[port.far_end]
    return _PORT.pack(_FORM, view.node_of[far.end[0]], far.end[1], port.drained, far.drained)


def cable_in(view: View, port: Port, metadata: bytes) -> tuple[Port | None, list[Port]]:
    """The far end of the port's cable, and which of the two ends are drained."""
    if len(metadata) != _PORT.size or not metadata.startswith(_FORM):
        return None, []
    _, node, number, *drained = _PORT.unpack(metadata)
    far = view.cabling.ports.get((view.name_of.get(node, ""), number))
    return far, [side for side in compress((port, far), drained) if side]


def of_host(ip: bytes) -> bytes:
    return ip and _FORM + ip


def ip_in(metadata: bytes) -> bytes:
    return metadata[1:] if len(metadata) == 5 and metadata.startswith(_FORM) else b""


def of_jobs(view: View, jobs: Iterable[Job]) -> dict[str, bytes]:
    """By leaf."""
    parts: defaultdict[str, dict[str, Job]] = defaultdict(dict)
    for job in jobs:
        for number, phase in enumerate(job.phases):
            for transfer in phase:
                if host := view.hosts.by_mac.get(transfer.src):
                    own = parts[host.end[0]]
                    if job.name not in own:
                        own[job.name] = job._replace(phases=[[] for _ in job.phases])
                    own[job.name].phases[number].append(transfer)
    return {
        leaf: _FORM + zlib.compress(json.dumps(list(own.values()), separators=(",", ":")).encode(), 1)
        for leaf, own in parts.items()
    }


def jobs_in(metadata: bytes) -> list[Job]:
    if metadata.startswith(_FORM):
        with contextlib.suppress(zlib.error, ValueError, TypeError):
            return [
                Job(int(rank), str(name), [[Transfer(*map(int, each)) for each in phase] for phase in phases])
                for rank, name, phases in json.loads(zlib.decompress(metadata[1:]))
            ]
    return []
