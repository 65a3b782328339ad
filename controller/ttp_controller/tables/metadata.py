"""What the controller leaves in the switches for its successor, as the metadata of table entries.

| entry | note |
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
from collections.abc import Iterable, Mapping

from ttp_controller.config import End
from ttp_controller.pipeline import Entries, note_of
from ttp_controller.routing.jobs import Job, Transfer
from ttp_controller.view.network import View
from ttp_controller.view.port import Port

MOST_JOB_BYTES = 1 << 20
"""At one leaf. gRPC takes messages of 4 MB."""
_FORM = b"\x01"
_PORT = struct.Struct("!cHB??")


class Notes:
    def __init__(self, view: View) -> None:
        self._view = view
        self._unread = set(view.switches)
        """The switches whose notes may be news to this controller."""
        self._ordered: set[End | str] = set()
        """The ports and jobs of which the operator has since said better."""
        self._may_be_stale = False
        self._of_jobs: dict[str, bytes] = {}
        self._jobs_version = 0

    def order(self, subjects: Iterable[End | str]) -> None:
        if self._unread:
            self._ordered.update(subjects)

    def doubt(self) -> None:
        """No switch is left to this controller, so another may take orders before it has any again."""
        self._unread, self._ordered, self._may_be_stale = set(self._view.switches), set(), True

    def of_port(self, port: Port) -> bytes:
        view = self._view
        if port.far_end is None:
            return _PORT.pack(_FORM, 0, 0, True, False) if port.drained else b""
        far = view.cabling.ports[port.far_end]
        return _PORT.pack(_FORM, view.node_of[far.end[0]], far.end[1], port.drained, far.drained)

    @staticmethod
    def of_host(ip: bytes) -> bytes:
        return ip and _FORM + ip

    def of_jobs(self, now_ns: int) -> Mapping[str, bytes]:
        """By leaf."""
        view = self._view
        if self._jobs_version != view.planner.jobs.version:
            self._jobs_version, self._of_jobs = view.planner.jobs.version, {}
            for leaf, parts in self._jobs_by_leaf().items():
                note = _FORM + zlib.compress(json.dumps(parts, separators=(",", ":")).encode(), 1)
                if len(note) <= MOST_JOB_BYTES:
                    self._of_jobs[leaf] = note
                else:
                    what = f"{leaf} keeps no jobs for the next controller"
                    view.decisions.add(now_ns, "switch", what, "they declared too many transfers there")
        return self._of_jobs

    def _jobs_by_leaf(self) -> dict[str, list[Job]]:
        hosts = self._view.hosts.by_mac
        parts: defaultdict[str, dict[str, Job]] = defaultdict(dict)
        for job in self._view.planner.jobs:
            for number, phase in enumerate(job.phases):
                for transfer in phase:
                    if host := hosts.get(transfer.src):
                        own = parts[host.end[0]]
                        if job.name not in own:
                            own[job.name] = job._replace(phases=[[] for _ in job.phases])
                        own[job.name].phases[number].append(transfer)
        return {leaf: list(own.values()) for leaf, own in parts.items()}

    def read(self, switch: str, installed: Mapping[str, Entries]) -> None:
        """Only a switch's first reading counts. After that it holds what this controller gave it."""
        view = self._view
        if switch not in self._unread:
            return
        self._unread.remove(switch)
        if self._may_be_stale and installed["egress_ports"]:  # or else it has rebooted, and knows less
            self._may_be_stale = False
            self._discard_orders()
        for (number,), value in installed["egress_ports"].items():
            if port := view.cabling.ports.get((switch, number)):
                self._read_port(port, note_of(value))
        for (mac,), value in installed["own_hosts"].items():
            if len(note := note_of(value)) == 5 and note.startswith(_FORM):
                view.hosts.note_ip(mac, note[1:])
        for value in installed["leaf_settings"].values():
            for part in _jobs_in(note_of(value)):
                if part.name not in self._ordered:
                    view.planner.recall(part)
        view.cabling.changed = True
        if not self._unread:
            self._ordered.clear()

    def _discard_orders(self) -> None:
        view = self._view
        for end, port in view.cabling.ports.items():
            port.drained &= end in self._ordered
        for job in view.planner.jobs:
            if job.name not in self._ordered:
                view.planner.withdraw(job.name)

    def _read_port(self, port: Port, note: bytes) -> None:
        """Both ends note a drain, since the switch that is drained is likely to be switched off."""
        if len(note) != _PORT.size or not note.startswith(_FORM):
            return
        view = self._view
        _, node, number, drained, far_drained = _PORT.unpack(note)
        far = view.cabling.ports.get((view.name_of.get(node, ""), number))
        if far and not (port.far_end or far.far_end):
            port.far_end, far.far_end = far.end, port.end
        for side, is_drained in ((port, drained), (far, far_drained)):
            if side and is_drained and side.end not in self._ordered:
                side.drained = True


def _jobs_in(note: bytes) -> list[Job]:
    if note.startswith(_FORM):
        with contextlib.suppress(zlib.error, ValueError, TypeError):
            return [
                Job(int(rank), str(name), [[Transfer(*map(int, each)) for each in phase] for phase in phases])
                for rank, name, phases in json.loads(zlib.decompress(note[1:]))
            ]
    return []
