"""Fault schedules: from a scenario file's tables, or drawn at random."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ttp_input import units
from ttp_input.errors import InputError, unknown
from ttp_input.table import Table, choice, count
from ttp_lab.faults import BUSIEST, COMMANDS, NAMED_FAULTS, Fault, FaultKind
from ttp_lab.flows import PS_PER_S
from ttp_lab.scenario.model import Scenario
from ttp_topologies.graph import Topology

MAX_FLAPS = 1000
#: What `random_faults` draws from: the faults of one part.
_DRAWN = [
    name
    for name, kind in NAMED_FAULTS.items()
    if kind.ends and kind.begins not in {*COMMANDS, FaultKind.PLANE_DOWN}
]


def read_fault(table: Table, scenario: Scenario) -> list[Fault]:
    """The changes that one [[faults]] table stands for."""

    def time_s(value: object, parse_ps: Callable[[object], int] = units.time_ps) -> float:
        if str(value).endswith("%"):
            value = f"{units.number(str(value)[:-1], 'a percentage') / 100 * scenario.expected_step_s!r}s"
        return parse_ps(value) / PS_PER_S

    table.require("kind")
    name = table.get("kind", choice("fault", *NAMED_FAULTS))
    kind = NAMED_FAULTS[name]
    table.allow(["kind", "at", "step", *kind.needs, *["duration"] * (kind.ends is not None)])
    table.require("at", *kind.needs)
    cable, node = _subject(table, scenario.topology)
    first = Fault(
        kind.begins,
        table.get("at", time_s),
        table.get("step", count(0, scenario.steps - 1), 0),
        cable,
        "" if "cable" in table and kind.begins != FaultKind.CABLE_ONE_WAY else node,
        table.get("loss", units.share, 0.0),
        table.get("rate", lambda value: _slower_bps(value, scenario.topology, cable), 0),
        table.get("plane", count(1, len(scenario.topology.planes)), 0),
    )
    if kind.begins in COMMANDS and not _joins_switches(first, scenario.topology):
        raise table.error("only cables between switches can be drained", kind.needs[0])
    if name == "switch_reboot":
        duration_s: float | None = table.get("duration", time_s, 0.0)
    else:
        duration_s = table.get("duration", lambda value: time_s(value, units.duration_ps), None)
    if kind.ends is None or duration_s is None:
        return [first]
    return list(_spells(first, kind.ends, duration_s, table.get("times", count(1, MAX_FLAPS), 1)))


def _spells(first: Fault, ends: FaultKind, duration_s: float, times: int) -> Iterator[Fault]:
    node = first.node if first.cable is None else ""
    for turn in range(times):
        at_s = first.at_s + 2 * turn * duration_s
        yield replace(first, at_s=at_s)
        yield Fault(ends, at_s + duration_s, first.step, first.cable, node, plane=first.plane)


def _joins_switches(fault: Fault, topology: Topology) -> bool:
    cables = [port.cable for port in topology.ports[fault.node].values()] if fault.node else [fault.cable]
    return not {BUSIEST, *topology.fabric_cables}.isdisjoint(cables)


def _subject(table: Table, topology: Topology) -> tuple[int | None, str]:
    """The cable, if any, and the switch or host: for a cable, the end that is named first."""
    for key, known in (("switch", topology.switches), ("host", topology.hosts)):
        if key in table:
            if (node := str(table.values[key]).lower()) not in known:
                raise table.error(unknown(key, node, known), key)
            return None, node
    if "cable" not in table:
        return None, ""
    name = str(table.values["cable"]).lower()
    with table.blamed("cable"):
        if name != "busiest":
            return topology.cable_named(name), re.split("[-:]", name)[0]
        if not topology.fabric_cables:
            raise InputError(f"{topology.name} has no cable between switches")
        return BUSIEST, ""


def _slower_bps(value: object, topology: Topology, cable: int | None) -> int:
    if not str(value).endswith("%"):
        return max(units.rate_bps(value) // topology.slowed_by, 1)
    cables = topology.fabric_cables if cable is None or cable == BUSIEST else [cable]
    return units.rate_bps(round(units.share(value) * min(topology.cables[i].rate_bps for i in cables)))


def random_faults(scenario: Scenario, number: int, rng: np.random.Generator) -> list[Fault]:
    """Faults on different things, each within a step's ideal time and mended within as long again."""
    topology, step_s = scenario.topology, scenario.expected_step_s
    cables = topology.fabric_cables or range(len(topology.cables))
    subjects: dict[str, list[dict[str, str]]] = {
        "cable": [{"cable": topology.cables[index].name} for index in cables],
        "switch": [{"switch": switch} for switch in topology.switches],
        "host": [{"host": host} for host in topology.hosts],
        "controller": [{}],
    }
    if number > sum(map(len, subjects.values())):
        raise InputError(f"{topology.name} has too few parts for {number} faults")
    faults = []
    for _ in range(number):
        names = [name for name in _DRAWN if subjects[name.partition("_")[0]]]
        name = names[rng.integers(len(names))]
        free = subjects[name.partition("_")[0]]
        times = int(rng.integers(2, 5)) if name == "cable_flap" else 1
        drawn = {"loss": f"{rng.uniform(0.1, 10):.2f}%", "rate": f"{rng.integers(10, 80)}%", "times": times}
        values = {
            "kind": name,
            "step": rng.integers(scenario.steps),
            "at": f"{rng.uniform(0, step_s):.12f}s",
            "duration": f"{rng.uniform(0.05, 1) * step_s / (2 * times - 1):.12f}s",
            **{key: value for key, value in drawn.items() if key in NAMED_FAULTS[name].needs},
            **free.pop(rng.integers(len(free))),
        }
        faults += read_fault(Table(values), scenario)
    return faults
