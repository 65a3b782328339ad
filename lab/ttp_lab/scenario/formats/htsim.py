"""htsim's connection matrices (.cm): counts, then a line for each flow and each trigger."""

from array import array
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ttp_input import units
from ttp_input.errors import InputError, shown, unknown
from ttp_input.text import rows
from ttp_lab.dependencies import ACKED, RECEIVED, flow_event
from ttp_lab.flows import MAX_FLOW_BYTES, MAX_FLOWS, MAX_WAITS, Flows
from ttp_lab.scenario.formats.flow_file import FlowFile
from ttp_topologies.graph import MAX_HOSTS

_COUNTS = {"nodes": MAX_HOSTS, "connections": MAX_FLOWS, "triggers": MAX_FLOWS, "failures": MAX_FLOWS}
_DONE_KEYS = {"send_done_trigger": ACKED, "recv_done_trigger": RECEIVED}
_FLOW_KEYS = ("id", "start", "size", "trigger", *_DONE_KEYS, "prio", "msg")
_TRIGGER_KINDS = ("oneshot", "multishot", "barrier")


class _Trigger(NamedTuple):
    line: int
    kind: str
    needs: int


def read_matrix(path: Path, text: str) -> FlowFile:
    matrix = _Matrix(path)
    for line, words in rows(text.lower()):
        try:
            matrix.add(line, words)
        except InputError as error:
            raise InputError(error.cause, path, line) from None
    return matrix.finish()


def _fields(words: list[str], keys: tuple[str, ...], bare: tuple[str, ...]) -> dict[str, str]:
    """`key value` pairs. A `bare` key may go without a value."""
    fields: dict[str, str] = {}
    at = 0
    while at < len(words):
        key, value = words[at], words[at + 1] if at + 1 < len(words) else ""
        if key not in keys:
            raise InputError(unknown("key", key, keys))
        if key in fields:
            raise InputError(f"{key} is given twice")
        if key in bare and not value.isdigit():
            value = ""
        elif not value:
            raise InputError(f"{key} has no value")
        fields[key] = value
        at += 2 if value else 1
    return fields


class _Matrix:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.counts: dict[str, int] = {}
        self.count_lines: dict[str, int] = {}
        self.flows: list[tuple[int, int, int, int]] = []  # line, source, destination, size
        self.starts: list[float] = []
        self.triggers: dict[int, _Trigger] = {}
        self.started_by: dict[int, list[int]] = defaultdict(list)  # trigger: flows
        self.fired_by: dict[int, list[int]] = defaultdict(list)  # trigger: events
        self.failures = 0
        self.notes: dict[str, None] = {}

    def add(self, line: int, words: list[str]) -> None:
        if "->" in words[0]:
            self._add_flow(line, words)
        elif words[0] == "trigger":
            self._add_trigger(line, words)
        elif words[0] == "failure":
            self.failures += 1
            self.notes["`failure` lines are not modelled; a scenario file can cut cables"] = None
        elif words[0] not in _COUNTS:
            raise InputError(unknown("line", words[0], [*_COUNTS, "trigger", "failure", "SRC->DST"]))
        elif len(words) != 2 or words[0] in self.counts:
            raise InputError(f"{words[0].title()} takes one number, once")
        else:
            self.counts[words[0]] = units.whole(words[1], words[0].title(), most=_COUNTS[words[0]])
            self.count_lines[words[0]] = line

    def _add_flow(self, line: int, words: list[str]) -> None:
        if "nodes" not in self.counts or "connections" not in self.counts:
            raise InputError("Nodes and Connections must come before the first flow")
        if len(self.flows) == self.counts["connections"]:
            raise InputError(f"Connections is {len(self.flows)}, but here is one more")
        ends = [units.whole(end, "a host", most=self.counts["nodes"] - 1) for end in words[0].split("->", 1)]
        if ends[0] == ends[1]:
            raise InputError(f"host {ends[0]} sends to itself")
        fields = _fields(words[1:], _FLOW_KEYS, bare=("msg",))
        if ("start" in fields) == ("trigger" in fields):
            raise InputError("a flow needs either a start or a trigger")
        if "size" not in fields:
            raise InputError("the flow has no size")
        flow = len(self.flows)
        size_bytes = units.whole(fields["size"], "size") or MAX_FLOW_BYTES  # to htsim, 0 is no end
        self.flows.append((line, ends[0], ends[1], min(size_bytes, MAX_FLOW_BYTES)))
        self.starts.append(units.number(fields.get("start", 0), "start"))
        if "trigger" in fields:
            self.started_by[units.whole(fields["trigger"], "trigger")].append(flow)
        for key, kind in _DONE_KEYS.items():
            if key in fields:
                self.fired_by[units.whole(fields[key], key)].append(flow_event(flow, kind))
        if "prio" in fields:
            self.notes["`prio` is not modelled; all flows use VC 2"] = None

    def _add_trigger(self, line: int, words: list[str]) -> None:
        fields = _fields(words[1:], ("id", "count", *_TRIGGER_KINDS), bare=_TRIGGER_KINDS)
        kinds = [kind for kind in _TRIGGER_KINDS if kind in fields]
        if "id" not in fields or len(kinds) != 1:
            raise InputError("a trigger needs an id and one of oneshot, multishot and barrier")
        if (number := units.whole(fields["id"], "id")) in self.triggers:
            raise InputError(f"trigger {number} is already on line {self.triggers[number].line}")
        if kinds == ["barrier"] and "count" not in fields:
            raise InputError("a barrier needs a count")
        needs = units.whole(fields["count"], "count", 1, MAX_WAITS) if kinds == ["barrier"] else 1
        self.triggers[number] = _Trigger(line, kinds[0], needs)

    def finish(self) -> FlowFile:
        found = {"connections": len(self.flows), "triggers": len(self.triggers), "failures": self.failures}
        for key, count in found.items():
            if self.counts.get(key, 0) != count:
                cause = f"{key.title()} is {self.counts.get(key, 0)}, but the file has {count}"
                raise InputError(cause, self.path, self.count_lines.get(key))
        if not self.flows:
            raise InputError("the file has no flows", self.path)
        lines, src, dst, size = np.array(self.flows).T
        self._check_triggers()
        flows = self._with_waits(Flows.of(src, dst, size, job=self.path.stem))
        if flows.phase.min() < 0:
            cause = "this flow can never start: its trigger does not fire"
            raise InputError(cause, self.path, int(lines[flows.phase.argmin()]))
        return FlowFile(self.path, flows, lines, np.array(self.starts), "ps", self.counts["nodes"], False)

    def _check_triggers(self) -> None:
        users = [(number, flows[0]) for number, flows in self.started_by.items()]
        for number, flow in users + [(number, events[0] // 2) for number, events in self.fired_by.items()]:
            if number not in self.triggers:
                raise InputError(f"no line describes trigger {shown(number)}", self.path, self.flows[flow][0])
        waits = sum(len(flows) * len(self.fired_by[number]) for number, flows in self.started_by.items())
        if waits > MAX_WAITS:
            raise InputError(
                f"the triggers make {waits:,} dependencies; the limit is {MAX_WAITS:,}", self.path
            )

    def _with_waits(self, flows: Flows) -> Flows:
        needs = np.zeros_like(flows.needs)
        wait_flow, wait_event = array("q"), array("q")
        for number, started in self.started_by.items():
            trigger, events = self.triggers[number], array("q", self.fired_by[number])
            # Each time that a multishot trigger fires, it starts the next of its flows.
            for turn, flow in enumerate(started, 1):
                needs[flow] = turn if trigger.kind == "multishot" else trigger.needs
                wait_flow += array("q", [flow]) * len(events)
                wait_event += events
        return replace(
            flows,
            needs=needs,
            wait_flow=np.asarray(wait_flow),
            wait_event=np.asarray(wait_event),
            notes=tuple(self.notes),
        )
