"""What every target reads from the controller and the switches, as measurements and notes."""

from collections.abc import Sequence

from ttp_controller.decisions import Decision
from ttp_lab.faults import REPAIRS, Fault, describe_fault
from ttp_lab.results.measurements import Event
from ttp_lab.scenario.model import Scenario
from ttp_p4 import Program


def event_of(decision: Decision, origin_ns: float) -> Event:
    return Event((decision.time_ns - origin_ns) / 1e9, decision.kind, decision.text)


def moves_in(event_counts: Sequence[int], program: Program) -> int:
    """From the P4 counter `events`."""
    events = program.constants("Event")
    return sum(int(event_counts[index]) for name, index in events.items() if name.startswith("MOVE_"))


def slot_notes(event_counts: Sequence[int], program: Program) -> list[str]:
    """From the P4 counter `events`."""
    frames = int(event_counts[program.constants("Event")["UNTRACKED"]])
    what = "their TTP links had no adaptive routing, failover or telemetry there"
    return [f"{frames:,} frames found no free slot in a leaf: {what}"] if frames else []


def fault_notes(scenario: Scenario, applied: Sequence[Fault], is_complete: bool) -> list[str]:
    """What a run's user must know of the faults that did not happen. `is_complete` if all steps ran."""
    notes = [describe_fault(fault, scenario.topology) for fault in applied if fault.refusal]
    planned, done = (sum(f.kind not in REPAIRS for f in faults) for faults in (scenario.faults, applied))
    if done < planned and is_complete:
        notes.append(f"the run ended before {planned - done:,} of its {planned:,} faults")
    return notes
