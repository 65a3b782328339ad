"""One fault, as a scenario file would describe it, played on a fabric that is up."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace

from ttp_input.table import Table
from ttp_lab.errors import LiveError
from ttp_lab.faults import BUSIEST, REPAIRS, Fault, describe_fault
from ttp_lab.flows import Flows
from ttp_lab.live.fabric.running import Running
from ttp_lab.scenario.fault_schedule import read_fault
from ttp_lab.scenario.model import Scenario

# How long the cables are watched to find the busiest.
COUNTING_S = 0.5


def play(fabric: Running, values: Mapping[str, object], tell: Callable[[str], None]) -> None:
    """Tells of each change as it is made. What is broken for a while is mended even after Ctrl-C."""
    topology = fabric.layout.topology
    faults = read_fault(Table({**values, "at": "0s"}), Scenario(topology, Flows.of([], [], [])))
    if faults[0].cable == BUSIEST and faults[0].kind not in REPAIRS:
        fabric.start_counting()
        time.sleep(COUNTING_S)

    def report(applied: Fault) -> None:
        text = describe_fault(applied, topology)
        if applied.refusal:
            raise LiveError(text)
        tell(text)

    start_s, first = time.monotonic(), fabric.apply(faults[0])
    later = [replace(fault, cable=first.cable) for fault in faults[1:]]
    try:
        report(first)
        for fault in later:
            time.sleep(max(0.0, start_s + fault.at_s - time.monotonic()))
            report(fabric.apply(fault))
    except KeyboardInterrupt:
        for repair in later[-1:]:
            report(fabric.apply(repair))
        raise
