"""Taking over from an earlier controller: what the switches hold goes back into the view and the plan.

This is the one place where entries flow backwards, so that a restart changes nothing.
"""

from collections.abc import Iterable

from ttp_controller.config import End
from ttp_controller.discovery.hosts import HostTracker
from ttp_controller.pipeline import Settings, Tables, metadata_of
from ttp_controller.routing.forwarding import Forwarding
from ttp_controller.routing.paths import unpack
from ttp_controller.routing.planner import Planner
from ttp_controller.tables import metadata
from ttp_controller.tables.entries import threshold_entries
from ttp_controller.telemetry.reports import LinkKey
from ttp_controller.timing import US
from ttp_controller.view.network import View
from ttp_controller.view.port import Port


class Takeover:
    def __init__(self, view: View, hosts: HostTracker, planner: Planner, forwarding: Forwarding) -> None:
        self._view, self._hosts, self._planner, self._forwarding = view, hosts, planner, forwarding
        self._unread = set(view.switches)
        """The switches whose metadata may be news to this controller."""
        self._commanded: set[End | str] = set()
        """The ports and jobs of which the operator has since said better."""
        self._may_be_stale = False

    def note_command(self, subjects: Iterable[End | str]) -> None:
        if self._unread:
            self._commanded.update(subjects)

    def start_over(self) -> None:
        """No switch is left to this controller, so another may take commands before it has any again."""
        self._unread, self._commanded, self._may_be_stale = set(self._view.switches), set(), True

    def read(self, switch: str, installed: Tables) -> None:
        """Take in a switch that has been read, at any time."""
        for (mac,), (_, (node, port, number, _)) in installed["hosts"].items():
            self._hosts.adopt(mac, (self._view.name_of.get(node, ""), port), number)
        settings = _settings_in(installed)
        self._forwarding.recall_path_number(switch, settings.first_path_number if settings else None)
        if switch in self._unread:  # later it holds what this controller gave it
            self._unread.remove(switch)
            self._read_metadata(switch, installed)
            if not self._unread:
                self._commanded.clear()

    def read_plan(self, switch: str, installed: Tables, now_ns: int) -> None:
        """Also take in what the earlier controller decided, while this one has decided nothing."""
        view = self._view
        for key, (_, (route,)) in installed["placements"].items():
            self._planner.placements[LinkKey(*key)] = unpack(route)
        if (settings := _settings_in(installed)) and settings.sample_us * US > view.traffic.sample_ns:
            view.traffic.keep_sampling(settings.sample_us * US, now_ns)
        shallow, deep = (threshold_entries(view, switch, each) for each in (True, False))
        view.thresholds.shallow |= shallow == installed["thresholds"] != deep
        self._forwarding.recall_flooding(self._flooding(switch, installed))

    def leave(self, switch: str, installed: Tables) -> None:
        """The switch is out of this controller's hands, and holds these."""
        self._forwarding.left_flooding(switch, self._flooding(switch, installed))

    def _flooding(self, switch: str, installed: Tables) -> list[Port]:
        ports, roles = self._view.cabling.ports_of[switch], installed["ingress_ports"]
        return [port for port in ports if roles.get(port.end[1:]) == ("switch_port", (1,))]

    def _read_metadata(self, switch: str, installed: Tables) -> None:
        view, cabling, commanded = self._view, self._view.cabling, self._commanded
        if self._may_be_stale and installed["egress_ports"]:  # or else it has rebooted, and knows less
            self._may_be_stale = False
            cabling.drain([port for port in cabling.ports.values() if port.end not in commanded], False)
            for job in self._planner.jobs:
                if job.name not in commanded:
                    self._planner.withdraw(job.name)
        cables = []
        for (number,), value in installed["egress_ports"].items():
            if port := cabling.ports.get((switch, number)):
                far, drained = metadata.cable_in(view, port, metadata_of(value))
                cables += [(port, far)] if far else []
                cabling.drain([side for side in drained if side.end not in commanded], True)
        cabling.recall(cables)
        for (mac,), value in installed["own_hosts"].items():
            view.hosts.note_ip(mac, metadata.ip_in(metadata_of(value)))
        for value in installed["leaf_settings"].values():
            for part in metadata.jobs_in(metadata_of(value)):
                if part.name not in commanded:
                    self._planner.recall(part)


def _settings_in(installed: Tables) -> Settings | None:
    action, params = installed["leaf_settings"].get((), ("", ()))
    return Settings(*params[: len(Settings._fields)]) if action == "configure" else None
