"""A fabric that is up, for any process of its user."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ttp_input.errors import InputError
from ttp_lab.errors import LiveError
from ttp_lab.faults import Fault
from ttp_lab.live.controller import control
from ttp_lab.live.controller.control import ControlPlan
from ttp_lab.live.fabric.incast import Mode
from ttp_lab.live.network.layout import Layout
from ttp_lab.live.system import rpc, state
from ttp_lab.live.system.state import FABRIC_VARIABLE, Claim

STAYS_UP_FILE = "stays-up"


@dataclass(frozen=True)
class Running:
    layout: Layout
    #: One for each plane.
    control_plans: Sequence[ControlPlan]

    def apply(self, fault: Fault) -> Fault:
        """Gives the fault back, with the cable that BUSIEST stood for."""
        applied: Fault = self._ask_owner("apply", fault)
        return applied

    def start_counting(self) -> None:
        """The busiest cable is the one that carries most from now on."""
        self._ask_owner("start_counting")

    def pids(self) -> list[int]:
        """Of the switches, and of the controller if the fabric started it."""
        pids: list[int] = self._ask_owner("pids")
        return pids

    def deaths(self) -> list[str]:
        """So far, of switches and controllers that no fault stopped."""
        deaths: list[str] = self._ask_owner("deaths")
        return deaths

    def incast(self, mode: Mode | None) -> dict[str, str]:
        """Starts or stops the fabric's own incast, or with None only asks after it."""
        state: dict[str, str] = self._ask_owner("incast", mode)
        return state

    def ask_controller(self, method: str, *arguments: object, plane: int | None = None) -> Any:
        """Calls a method of `controller_main.Service`. The plane may be left out if there is only one."""
        planes = self.layout.topology.planes
        if plane not in planes and (plane is not None or len(planes) > 1):
            raise InputError(
                f"choose a plane from 1 to {len(planes)} of the fabric {self.layout.claim.name!r}"
            )
        return control.ask(self.layout.claim, plane or 1, method, *arguments)

    def _ask_owner(self, method: str, *arguments: object) -> Any:
        return rpc.call(owner_socket(self.layout.claim), method, *arguments)


def owner_socket(claim: Claim) -> Path:
    return claim.folder / "owner.sock"


def find(name: str | None = None) -> Running:
    """The fabric of this name. Without one: the one whose shell we are in, or else the only one of `up`."""
    name = name or os.environ.get(FABRIC_VARIABLE)
    claims = [claim for claim in state.running() if owner_socket(claim).exists()]
    lasting = [claim for claim in claims if (claim.folder / STAYS_UP_FILE).exists()]
    matching = [claim for claim in claims if claim.name == name] if name else lasting
    if len(matching) != 1:
        raise LiveError(_why_not_one(name, [claim.name for claim in lasting]))
    found: Running = rpc.call(owner_socket(matching[0]), "running")
    return found


def _why_not_one(name: str | None, names: Sequence[str]) -> str:
    if not names:
        return "no fabric is up; start one with `ttpfabric up`"
    problem = f"no fabric named {name!r} is up" if name else "several fabrics are up"
    return f"{problem}; choose one of {', '.join(names)} with --fabric"
