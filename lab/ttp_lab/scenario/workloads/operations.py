"""A job whose operations a scenario file lists one by one, or that Python has built."""

import re
from collections.abc import Sequence
from typing import Any

from ttp_input import units
from ttp_input.errors import InputError, shown, unknown
from ttp_input.table import Parser, Table, choice, count, name
from ttp_lab.flows import PS_PER_S
from ttp_lab.jobs.builder import Job, Operation
from ttp_lab.jobs.graph import Graph
from ttp_lab.scenario.workloads.stage import Stage
from ttp_topologies.graph import MAX_HOSTS
from ttpoe.collectives import ALGORITHMS


def names(value: object) -> list[str]:
    return [name(item) for item in (value if isinstance(value, list) else [value])]


def _ranks(value: object) -> list[int]:
    """A number, text such as `0-3+8`, or a list of those."""
    ranks: list[int] = []
    for word in re.findall(r"[^\s+,]+", " ".join(map(str, value if isinstance(value, list) else [value]))):
        first, last = (units.whole(word.split("-", 1)[end], "a rank", 0, MAX_HOSTS) for end in (0, -1))
        if not 0 <= last - first < MAX_HOSTS - len(ranks):
            raise InputError(f"the range {shown(word)} runs backwards, or past {MAX_HOSTS:,} ranks")
        ranks += range(first, last + 1)
    return ranks


def _groups(value: object) -> list[list[int]]:
    groups = [_ranks(group) for group in (value if isinstance(value, list) else [value])]
    if len(set(map(len, groups))) != 1:
        raise InputError("all groups need as many ranks; give the others an operation of their own")
    return groups


def _shares(value: object) -> Any:
    return [_shares(each) for each in value] if isinstance(value, list) else units.number(value, "a share")


_COMMON: dict[str, Parser] = {
    "kind": choice("operation", "compute", "send", *ALGORITHMS),
    "name": name,
    "after": names,
}
_COMPUTE: dict[str, Parser] = {
    "time": lambda value: units.time_ps(value) / PS_PER_S,
    "ranks": _ranks,
    "stream": count(0),
}
_SEND: dict[str, Parser] = {"size": units.size_bytes, "src": _ranks, "dst": _ranks, "label": name}
_COLLECTIVE: dict[str, Parser] = {
    "size": units.size_bytes,
    "ranks": _ranks,
    "groups": _groups,
    "label": name,
    "algorithm": name,
    "root": count(0),
    "shares": _shares,
}


def listed_job(stage: Stage, operations: Job | Sequence[Table] = (), ranks: int | None = None) -> Graph:
    """Without `ranks`, it has one on each of its hosts."""
    if isinstance(operations, Job):
        return operations.graph()
    job, named = Job("job", ranks or len(stage.hosts)), dict[str, Operation]()
    for table in operations:
        table.require("kind")
        kind = table.get("kind", _COMMON["kind"])
        parsers = _COMMON | {"compute": _COMPUTE, "send": _SEND}.get(kind, _COLLECTIVE)
        table.allow(parsers)
        table.require(*(key for key in ("time", "size", "src", "dst") if key in parsers))
        values = table.read(parsers)
        if values.get("name") in named:
            raise table.error(f"another operation is named {values['name']!r}", "name")
        for awaited in values.get("after", ()):
            if awaited not in named:
                raise table.error(unknown("earlier operation", awaited, named), "after")
        values["after"] = [named[awaited] for awaited in values.get("after", ())]
        with table.blamed():
            added = _add(job, **values)
        if "name" in values:
            named[values["name"]] = added
    return job.graph()


def _add(job: Job, kind: str, **values: Any) -> Operation:
    if kind == "compute":
        return job.compute(**values)
    values.setdefault("label", values.get("name", kind))
    if kind == "send":
        return job.send(**values)
    if "groups" in values:
        if "ranks" in values:
            raise InputError("give ranks or groups, not both")
        values["ranks"] = values.pop("groups")
    return job.collective(kind, **values)
