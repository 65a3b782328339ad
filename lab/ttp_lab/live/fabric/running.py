"""A fabric that is up, for any process of its user."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import TypeAdapter

from ttp_lab.faults import Fault
from ttp_lab.live.controller.control import ControlPlan
from ttp_lab.live.network.layout import Layout
from ttp_lab.live.system import state
from ttp_lab.observe.client import Client


@dataclass(frozen=True)
class Running:
    """These methods ask the owner. In the owner's own process, `Owner` does the work itself."""

    layout: Layout
    #: One for each plane.
    control_plans: Sequence[ControlPlan]

    def apply(self, fault: Fault) -> Fault:
        """Gives the fault back, with the cable that BUSIEST stood for."""
        return TypeAdapter(Fault).validate_python(self._owner.command("apply", fault=fault))

    def start_counting(self) -> None:
        """The busiest cable is the one that carries most from now on."""
        self._owner.command("start_counting")

    def pids(self) -> list[int]:
        """Of the switches, and of the controller if the fabric started it."""
        return list(self._owner.query("pids"))

    def deaths(self) -> list[str]:
        """So far, of switches and controllers that no fault stopped."""
        return list(self._owner.query("deaths"))

    @property
    def _owner(self) -> Client:
        return Client(self.layout.claim.owner_socket)


def find(name: str | None = None) -> Running:
    return TypeAdapter(Running).validate_python(Client(state.find(name).owner_socket).query("describe"))
