"""The controller of a live fabric, as seen from outside its process."""

import contextlib
import pickle
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ttp_controller.config import End, Options, SwitchSpec
from ttp_controller.decisions import Decision
from ttp_lab.live.system import rpc
from ttp_lab.live.system.children import Child, python_command
from ttp_lab.live.system.state import Claim
from ttp_lab.observe.outlets import Outlets
from ttp_lab.results.measurements import PathRecord

#: A controller that takes longer to tell of itself is passed over.
ROLL_CALL_S = 2
#: Longer than any order takes.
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


@dataclass(frozen=True)
class News:
    """Decisions and path records are those since the last news. Ports with nothing to report are left out."""

    decisions: list[Decision] = field(default_factory=list)
    queue_frames: dict[End, int] = field(default_factory=dict)
    dropped_frames: dict[End, int] = field(default_factory=dict)
    path_records: list[PathRecord] = field(default_factory=list)
    #: When it was gathered.
    time_ns: int = 0


def dashboard_line(url: str, plane: int, planes: int) -> str:
    return f"dashboard: {url}" if planes == 1 else f"dashboard of plane {plane}: {url}"


def new_socket(folder: Path, plane: int) -> Path:
    """A plane may have several controllers, of which all but one stand by."""
    return folder / f"controller-{plane}-{secrets.token_hex(3)}.sock"


def ask(claim: Claim, plane: int, method: str, *arguments: object, timeout_s: int = ANSWER_S) -> Any:
    """Calls a method of `controller_main.Service` in the controller that is in charge of a plane."""
    try:
        return rpc.call(_in_charge(claim, plane), method, *arguments, timeout_s=timeout_s)
    except rpc.SilentError:
        problem = f"the controller of the fabric {claim.name!r} has not answered for {timeout_s} s"
    except rpc.NoAnswerError:
        problem = f"the fabric {claim.name!r} has no controller"
    raise rpc.NoAnswerError(problem)


def progress(claim: Claim) -> Progress:
    """Of all planes together. No progress at all while there is no controller."""
    try:
        each: list[Progress] = [ask(claim, plane, "progress") for plane in _planes(claim)]
    except rpc.NoAnswerError:
        return Progress()
    return Progress(
        ready=bool(each) and all(own.ready for own in each),
        switches=sum(own.switches for own in each),
        cable_ends=sum(own.cable_ends for own in each),
        hosts=min((own.hosts for own in each), default=0),
        updates_written=sum(own.updates_written for own in each),
        routing="+".join(dict.fromkeys(own.routing for own in each)),
    )


def news(claim: Claim, plane: int, since_ns: int) -> News:
    """No news while there is no controller."""
    try:
        answer: News = ask(claim, plane, "news", since_ns, timeout_s=ROLL_CALL_S)
    except rpc.NoAnswerError:
        return News()
    return answer


def _planes(claim: Claim) -> list[int]:
    return sorted({int(socket.name.split("-")[1]) for socket in claim.folder.glob("controller-*.sock")})


def _in_charge(claim: Claim, plane: int) -> Path:
    sockets = list(claim.folder.glob(f"controller-{plane}-*.sock"))
    if not sockets:
        raise rpc.NoAnswerError
    return max(sockets, key=_switches_of) if len(sockets) > 1 else sockets[0]


def _switches_of(socket: Path) -> int:
    try:
        return int(rpc.call(socket, "progress", timeout_s=ROLL_CALL_S).switches)
    except rpc.SilentError:
        return -1
    except rpc.NoAnswerError:  # left by a controller that was killed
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
            plan_file = self._claim.folder / "controller.pickle"
            plan_file.write_bytes(pickle.dumps(self.plans))
            command = python_command("ttp_lab.live.controller.main", plan_file)
            self.child = Child(self._claim, "controller", command)

    def kill(self) -> None:
        child, self.child = self.child, None
        if child is not None:
            child.kill()

    def kill_whichever_is_in_charge(self) -> None:
        """That may be a `ttpfabric controller`, and then ours is a standby, and lives."""
        try:
            socket = _in_charge(self._claim, 1)
            pid = rpc.call(socket, "pid", timeout_s=ROLL_CALL_S)
        except rpc.NoAnswerError:  # ours may be starting, or hang
            pid = None
        if pid is None or (self.child and self.child.pid == pid):
            self.kill()
        else:
            # It may be in another container, where no signal of ours would reach it.
            with contextlib.suppress(rpc.NoAnswerError):
                rpc.call(socket, "die", timeout_s=ROLL_CALL_S)
