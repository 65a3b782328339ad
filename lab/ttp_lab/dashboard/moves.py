"""Why a TTP link is on another path than in its previous report. Only what a switch reported is a reason."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import ttp_p4
from ttp_controller.config import is_adaptive
from ttp_controller.telemetry.reports import MOVE_CAUSES, MOVE_COUNTS

#: By the names of the enum Event in constants.p4.
REASONS = {
    "MOVE_PLACED": "the controller placed it there",
    "MOVE_ADAPTED": "its leaf's probe found that no more crowded",
    "MOVE_RESTED": "its leaf chose afresh after a pause",
    "MOVE_FAILOVER": "its leaf failed over",
}


class Move(NamedTuple):
    reason: str
    is_failover: bool
    #: It left the path of its previous report, and a fault there is a reason to do so.
    may_flee: bool

    def text(self, link: str, switches: Sequence[str], fault: tuple[str, str] | None = None) -> str:
        """`fault` is the name and the state of a cable on the old path."""
        more = f"; cable {fault[0]} on its old path was {fault[1]}" if fault else ""
        return f"{link} now takes {' '.join(switches)}: {self.reason}{more}"


@cache
def cause_names() -> dict[int, str]:
    """By their numbers in a report."""
    return {number + 1: name for name, number in ttp_p4.load().constants("Event").items() if name in REASONS}


def move_between(earlier: int, later: int, routing: str) -> Move | None:
    """From the `move` of two reports with different paths. None under spraying, which has no one path."""
    if later != earlier and (name := cause_names().get(later % MOVE_CAUSES)):
        is_only_one = (later // MOVE_CAUSES - earlier // MOVE_CAUSES) % MOVE_COUNTS == 1
        return Move(REASONS[name], name == "MOVE_FAILOVER", name == "MOVE_FAILOVER" and is_only_one)
    if is_adaptive(routing):
        return Move("its leaf reported no reason", False, False)
    if routing == "spray":
        return None
    return Move(f"its leaf chose it by {routing} routing", False, routing != "flowlet")
