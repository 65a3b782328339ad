"""The promises of `adaptive`, on scenarios drawn from the whole envelope and run in `sim`.

python -m benchmarks.envelope --first 100000 --draws 2000
python -m benchmarks.envelope --first 17 --draws 1 --show    prints a draw's scenario
python -m benchmarks.envelope --set flow_control=pfc         the same draws, with other settings
"""

import argparse
import json
import statistics
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import networkx as nx

from benchmarks.envelope_draws import Draw, Values, changed, draw
from ttp_input.table import assignments
from ttp_lab.faults import FaultKind
from ttp_lab.flows import PS_PER_S
from ttp_lab.garbage import collected_apart
from ttp_lab.results.measurements import Observer
from ttp_lab.results.result import Result
from ttp_lab.scenario.model import Scenario
from ttp_lab.sim.fabric import SimFabric
from ttp_lab.sim.target import Experiment
from ttp_topologies.distances import Distances
from ttpoe.nic import Nic
from ttpoe.wire import LANE_LINKS

MOST_STALL_ROUND_TRIPS = 8


class Outcome(NamedTuple):
    number: int
    faults: str
    #: The promises that it broke.
    problems: list[str]
    least_over_ideal: float | None
    #: In round trips of the longest path, if a cable was cut and another path was left.
    stall: float | None


def _senders_nics(scenario: Scenario, fabric: SimFabric) -> list[Nic]:
    sender = scenario.topology.hosts[scenario.flows.src[-1]]
    return [nic for (host, _), nic in fabric.network.nics.items() if host == sender]


def _forget_stalls(nics: list[Nic]) -> None:
    """Those that ended before the cut are not its doing."""
    for nic in nics:
        nic.links["longest_stall_ps"] = 0


def _stall(result: Result, fabric: SimFabric) -> float | None:
    topology = result.scenario.topology
    cuts = [fault.cable for fault in fabric.applied if fault.kind == FaultKind.CABLE_DOWN]
    cables = [topology.cables[index] for index in topology.fabric_cables if index not in cuts]
    left = nx.MultiGraph((cable.a, cable.b) for cable in cables)
    cut = topology.cables[cuts[0]] if cuts else None
    if not (cut and cut.a in left and cut.b in left and nx.has_path(left, cut.a, cut.b)):
        return None
    nics = _senders_nics(result.scenario, fabric)
    stall_s = max(nic.totals().longest_stall_s for nic in nics)
    return stall_s / Distances(topology).longest_round_trip_s


def _without_faults(result: Result, fabric: SimFabric) -> dict[str, int]:
    network, constants = fabric.network, fabric.program.constants
    overtaken = constants("Drop")["OVERTAKEN"]
    lost = result.measured.frames.dropped + network.read_ports()["dropped_frames"].sum()
    may_time_out = lost or len(set(result.scenario.flows.vc)) > 1
    return {
        "frames dropped in spite of flow control": lost * (result.scenario.flow_control != "none"),
        "failovers": network.event_counts()[constants("Event")["MOVE_FAILOVER"]],
        "lanes given up": sum(nic.totals().lane_failures for nic in network.nics.values()),
        "frames dropped by a move": sum(
            switch.counters["drops"]["packets"][overtaken] for switch in network.switches.values()
        ),
        "verdicts on cables": sum(event.kind == "cable" for event in result.measured.events),
        "timeouts with no loss": 0
        if may_time_out
        else sum(n.totals().timeouts for n in network.nics.values()),
    }


def _links_over_limit(fabric: SimFabric) -> int:
    links: Counter[str] = Counter()
    leaders: Counter[str] = Counter()
    for (host, _), nic in fabric.network.nics.items():
        links[host] += len(nic.links)
        leaders[host] += int(nic.record["leaders"])
    return sum(max(0, count - max(LANE_LINKS, leaders[host])) for host, count in links.items())


@collected_apart()
def check(number: int, drawn: Draw | None = None, settings: Values | None = None) -> Outcome:
    drawn = drawn or draw(number)
    faults, _, scenario = changed(drawn, settings) if settings else drawn
    fabric = SimFabric(scenario)
    experiment = Experiment(fabric, Observer())
    if faults == "cut":
        cut_ps = fabric.network.now_ps + round(scenario.faults[-1].at_s * PS_PER_S)
        fabric.timeline.at_fabric(cut_ps, _forget_stalls, _senders_nics(scenario, fabric))
    experiment.run()
    result = Result(scenario, experiment.measurements(0, 0))
    counts = {"frames reordered": result.measured.frames.reordered * (scenario.receiver == "in-order")}
    counts["TTP links over a host's limit"] = _links_over_limit(fabric)
    if faults == "none":
        counts |= _without_faults(result, fabric)
    problems = [f"{count} {what}" for what, count in counts.items() if count]
    stall = _stall(result, fabric) if faults == "cut" else None
    if faults != "cut" or stall is not None:  # with no path left, the right end is an error
        problems += result.errors
    if stall and stall > MOST_STALL_ROUND_TRIPS:
        problems.append(f"a stall of {stall:.1f} round trips")
    least = min((step.over_ideal for step in result.steps if step.over_ideal), default=None)
    if least and least < 1 - 1e-9:
        problems.append(f"a step took {least:.4f} of its ideal")
    return Outcome(number, faults, problems, least, stall)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--first", type=int, default=100_000, help="the first draw's number")
    parser.add_argument("--draws", type=int, default=2000)
    parser.add_argument("--workers", type=int, help="by default, one a core")
    parser.add_argument("--show", action="store_true")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    numbers, outcomes = range(options.first, options.first + options.draws), []
    for number in numbers if options.show else ():
        print(json.dumps(draw(number).values))
    with ProcessPoolExecutor(options.workers) as pool:
        for outcome in pool.map(partial(check, settings=assignments(options.set)), numbers):
            outcomes.append(outcome)
            if outcome.problems:
                print(f"draw {outcome.number} ({outcome.faults}): {'; '.join(outcome.problems)}", flush=True)
    failed = sum(bool(outcome.problems) for outcome in outcomes)
    print(f"{len(outcomes) - failed} of {len(outcomes)} draws kept every promise")
    print(f"least time over the ideal: {min(o.least_over_ideal or float('inf') for o in outcomes):.4f}")
    if stalls := [outcome.stall for outcome in outcomes if outcome.stall]:
        median, most = statistics.median(stalls), max(stalls)
        print(f"{len(stalls)} cuts: median stall {median:.1f} round trips, most {most:.1f}")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
