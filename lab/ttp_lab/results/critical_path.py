"""The chain of operations that decided an iteration's time, and what it waited for."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ttp_lab.flows import PS_PER_S
from ttp_lab.jobs.graph import NONE
from ttp_lab.jobs.placed import PlacedJob
from ttp_lab.jobs.program import Program
from ttp_lab.jobs.state import Turns
from ttp_lab.scenario.model import Scenario

#: In place of a cable's name.
INSIDE_SERVERS = "inside servers"
MOST_LISTED = 20


class Stretch(NamedTuple):
    """An operation's share of the path. Together they add up to the iteration's time."""

    op: int
    time_ps: int
    #: The operation that it counts from: itself, or the part in its exchange that began last.
    begun_by: int


def stretches(program: Program, turns: Turns) -> Iterator[Stretch]:
    """From the end of one iteration backwards. Waiting for a late rank is put down to that one."""
    start_ps, cause = turns["start_ps"], turns["cause"]
    op = int(turns["end_ps"].argmax())
    time_ps, seen = int(turns["end_ps"][op]), set()
    while op != NONE and op not in seen:
        seen.add(first := op)
        if program.plan[op] != NONE and program.plans[program.plan[op]].received[program.member[op]]:
            partners = program.partners(op)
            partners = partners[start_ps[partners] < time_ps]
            if len(partners) and start_ps[partners].max() > start_ps[op]:
                first = int(partners[start_ps[partners].argmax()])
        yield Stretch(op, time_ps - int(start_ps[first]), first)
        op, time_ps = int(cause[first]), int(start_ps[first])


def summary(
    scenario: Scenario, job: PlacedJob, turns: Turns, bottlenecks: Mapping[int, str]
) -> dict[str, Any]:
    """The path's communication, by collective and by cable. A stretch goes to the message that ended it."""
    program, graph = job.program, job.program.graph
    times_ps, counts, flows_ps = Counter[tuple[str, str]](), Counter[tuple[str, str]](), Counter[int]()
    for op, time_ps, _ in stretches(program, turns):
        if graph.form[op] != NONE and time_ps:
            key = graph.names[graph.label[op]], graph.forms[graph.form[op]].kind
            times_ps[key] += time_ps
            counts[key] += 1
            last, slowest = (job.first_flow + int(turns[key][op]) for key in ("flow", "slowest_flow"))
            # A hierarchical collective always ends inside a server, wherever its time went.
            flows_ps[slowest if _is_inside(scenario, last) and slowest >= job.first_flow else last] += time_ps
    cables_ps = Counter[str]()
    for flow, time_ps in flows_ps.items():
        cables_ps[bottlenecks.get(flow) or _first_cable(scenario, flow)] += time_ps
    return {
        "collectives": [
            {"label": key[0], "kind": key[1], "count": counts[key], "time_s": time_ps / PS_PER_S}
            for key, time_ps in times_ps.most_common(MOST_LISTED)
        ],
        "cables": [
            {"cable": name, "time_s": ps / PS_PER_S} for name, ps in cables_ps.most_common(MOST_LISTED)
        ],
    }


def _is_inside(scenario: Scenario, flow: int) -> bool:
    server_of = scenario.topology.server_of
    return bool(server_of[scenario.flows.src[flow]] == server_of[scenario.flows.dst[flow]])


def _first_cable(scenario: Scenario, flow: int) -> str:
    """A flow that met no queue was held back by its sender's own cable."""
    topology, src = scenario.topology, scenario.flows.src[flow]
    if _is_inside(scenario, flow):
        return INSIDE_SERVERS
    return topology.cables[topology.ports[topology.hosts[src]][1].cable].name
