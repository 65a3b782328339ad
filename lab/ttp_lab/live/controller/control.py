"""The controller of a live fabric, as seen from outside its process."""

import contextlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ttp_controller.config import Options, SwitchSpec
from ttp_lab.errors import NoAnswerError, SilentError
from ttp_lab.live.system.children import Child, python_command
from ttp_lab.live.system.state import Claim
from ttp_lab.observe.client import Client, to_json
from ttp_lab.observe.outlets import Outlets

#: A controller that takes longer to tell of itself is passed over.
PROBE_S = 2
#: Longer than any command takes.
ANSWER_S = 20


@dataclass(frozen=True)
class ControlPlan:
    """All that the controller of one plane is told."""

    switches: list[SwitchSpec]
    options: Options
    #: The folder of p4c's output, if it is not the built-in program.
    program: Path | None = None
    outlets: Outlets = field(default_factory=Outlets)


@dataclass(frozen=True)
class Progress:
    #: The connected switches hold all that the controller wants them to.
    ready: bool = False
    switches: int = 0
    #: Ports that are known to reach another switch.
    cable_ends: int = 0
    hosts: int = 0
    updates_written: int = 0
    routing: str = ""


def dashboard_line(url: str, plane: int, planes: int) -> str:
    return f"dashboard: {url}" if planes == 1 else f"dashboard of plane {plane}: {url}"


def token_line(outlets: Outlets) -> str:
    if outlets.token:
        return "controls: a token is in force; add #token= and the token to the dashboard's address"
    return (
        "controls: no token is in force, so any program that reaches the port can use them; see --token-file"
    )


def new_socket(folder: Path, plane: int) -> Path:
    """A plane may have several controllers, of which all but one stand by."""
    return folder / f"controller-{plane}-{secrets.token_hex(3)}.sock"


def in_charge(claim: Claim, plane: int, timeout_s: float = ANSWER_S) -> Client:
    """Of the plane's controllers, the one that has the most switches."""
    absence = f"the fabric {claim.name!r} has no controller"
    sockets = list(claim.folder.glob(f"controller-{plane}-*.sock"))
    if not sockets:
        raise NoAnswerError(absence)
    return Client(max(sockets, key=_switches_of) if len(sockets) > 1 else sockets[0], timeout_s, absence)


def progress(claim: Claim) -> Progress:
    """Of all planes together. No progress at all while there is no controller."""
    try:
        each = [Progress(**in_charge(claim, plane).query("progress")) for plane in _planes(claim)]
    except NoAnswerError:
        return Progress()
    return Progress(
        ready=bool(each) and all(own.ready for own in each),
        switches=sum(own.switches for own in each),
        cable_ends=sum(own.cable_ends for own in each),
        hosts=min((own.hosts for own in each), default=0),
        updates_written=sum(own.updates_written for own in each),
        routing="+".join(dict.fromkeys(own.routing for own in each)),
    )


def _planes(claim: Claim) -> list[int]:
    return sorted({int(socket.name.split("-")[1]) for socket in claim.folder.glob("controller-*.sock")})


def _switches_of(socket: Path) -> int:
    try:
        return int(Client(socket, PROBE_S).query("progress")["switches"])
    except SilentError:
        return -1
    except NoAnswerError:  # left by a controller that was killed
        return -2


class ControllerProcess:
    """The controllers of all planes.

    In a process of their own, so that they can be killed, and don't share an interpreter with the hosts.
    """

    def __init__(self, claim: Claim, plans: Sequence[ControlPlan]) -> None:
        self.plans = plans
        self.child: Child | None = None
        self._claim = claim

    def start(self) -> None:
        if self.child is None:
            plan_file = self._claim.folder / "controller.json"
            plan_file.write_text(to_json(self.plans))
            command = python_command("ttp_lab.live.controller.main", plan_file)
            self.child = Child(self._claim, "controller", command)

    def kill(self) -> None:
        child, self.child = self.child, None
        if child is not None:
            child.kill()

    def pid_in_charge(self) -> int | None:
        """None also while ours starts, or hangs."""
        with contextlib.suppress(NoAnswerError):
            return int(in_charge(self._claim, 1, PROBE_S).query("pid"))
        return None

    def kill_whichever_is_in_charge(self) -> None:
        """That may be a `ttpfabric controller`, and then ours is a standby, and lives."""
        if self.pid_in_charge() in (None, self.child and self.child.pid):
            self.kill()
        else:
            # It may be in another container, where no signal of ours would reach it.
            with contextlib.suppress(NoAnswerError):
                in_charge(self._claim, 1, PROBE_S).command("die")
