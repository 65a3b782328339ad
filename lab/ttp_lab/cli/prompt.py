"""Mininet's own prompt, on a fabric of ours."""

import signal

import mininet.cli
import mininet.log

from ttp_input.errors import InputError
from ttp_lab.faults import Fault, FaultKind
from ttp_lab.live.fabric.owner import Owner


class _Prompt(mininet.cli.CLI):  # type: ignore[misc]
    def __init__(self, owner: Owner) -> None:
        self._owner = owner
        super().__init__(owner.net)

    def do_link(self, line: str) -> None:
        """Cut or mend the cable between two nodes.
        Usage: link node1 node2 [up/down]"""
        match line.split():
            case [a, b, "up" | "down" as wanted]:
                kind = FaultKind.CABLE_UP if wanted == "up" else FaultKind.CABLE_DOWN
                self._apply(kind, a, b)
            case _:
                mininet.log.error("usage: link node1 node2 [up/down]\n")

    def do_switch(self, line: str) -> None:
        """Stop a switch, or start it empty.
        Usage: switch name [start/stop]"""
        match line.split():
            case [name, "start" | "stop" as wanted]:
                self._apply(FaultKind.SWITCH_START if wanted == "start" else FaultKind.SWITCH_STOP, name)
            case _:
                mininet.log.error("usage: switch name [start/stop]\n")

    def _apply(self, kind: FaultKind, *nodes: str) -> None:
        layout = self._owner.layout
        try:
            if len(nodes) == 1:
                self._owner.apply(Fault(kind, 0, node=layout.switch(*nodes).name))
            else:
                self._owner.apply(Fault(kind, 0, cable=layout.topology.cable_between(*nodes)))
        except InputError as error:
            mininet.log.error(f"{error}\n")


def interact(owner: Owner) -> None:
    """Returns at `exit` or Ctrl-D. Ctrl-C ends only the command that is running, as always in Mininet."""
    mininet.log.setLogLevel("output")
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        _Prompt(owner)
    finally:
        signal.signal(signal.SIGINT, earlier)
