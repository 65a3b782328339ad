"""`adaptive` against the other routings, on the envelope's fault-free draws that have one workload.

python -m benchmarks.envelope_routings --draws 200

The others get as many lanes as `adaptive` used. A figure is the geometric mean, over a family's draws, of
`adaptive`'s time for all steps over the other's.
"""

import argparse
import itertools
import statistics
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

from benchmarks.envelope_draws import draw
from ttp_lab.garbage import collected_apart
from ttp_lab.results.measurements import Observer
from ttp_lab.results.result import Result
from ttp_lab.scenario.model import Scenario
from ttp_lab.sim.fabric import SimFabric
from ttp_lab.sim.target import Experiment

OTHERS = ("ecmp", "wcmp", "flowlet")


@collected_apart()
def run(scenario: Scenario) -> tuple[float, int]:
    """Its time, and the most lanes that two hosts agreed on."""
    fabric = SimFabric(scenario)
    experiment = Experiment(fabric, Observer())
    experiment.run()
    result = Result(scenario, experiment.measurements(0, 0))
    lanes = max(nic.links["lane_count"].max(initial=1) for nic in fabric.network.nics.values())
    return sum(step.completion_s or float("inf") for step in result.steps), int(lanes)


def ratios(number: int) -> tuple[tuple[str, str], list[float]]:
    _, values, scenario = draw(number)
    time_s, lanes = run(scenario)
    others_s = [run(replace(scenario, routing=routing, lanes=lanes))[0] for routing in OTHERS]
    return (str(values["lanes"]), values["workloads"][0]["kind"]), [time_s / other_s for other_s in others_s]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--first", type=int, default=200_000, help="the first draw's number")
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--workers", type=int, help="by default, one a core")
    options = parser.parse_args()
    drawn = ((number, draw(number)) for number in itertools.count(options.first))
    fitting = (n for n, each in drawn if each.faults == "none" and len(each.values["workloads"]) == 1)
    families = defaultdict(list)
    with ProcessPoolExecutor(options.workers) as pool:
        for family, row in pool.map(ratios, itertools.islice(fitting, options.draws)):
            families[family].append(row)
    print("| lanes | workload | draws |", " | ".join(f"over `{name}`" for name in OTHERS), "|")
    for (lanes, kind), rows in sorted(families.items()):
        means = (f"{statistics.geometric_mean(column):.3f}" for column in zip(*rows, strict=True))
        print(f"| {lanes} | {kind} | {len(rows)} |", " | ".join(means), "|")


if __name__ == "__main__":
    main()
