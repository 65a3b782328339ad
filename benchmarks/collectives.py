"""Collectives against the ideal and the baselines: `python -m benchmarks.collectives --out DIR`.

Runs a k=8 fat-tree in `sim` with one lane, and prints a table for docs/benchmarks.md. Each run is kept
in DIR, so an interrupted benchmark resumes; use a new DIR after changing the code. With root and BMv2,
`--bmv2` adds the repeated permutation on real switches.
"""

import argparse
import json
import math
import statistics
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from rich.progress import track

from benchmarks import live_fabrics
from ttp_lab import api
from ttp_lab.results.result import Result
from ttp_lab.sim.fabric import SimFabric

FIRST_SEED = 101  # tuning used 1 to 8
K8 = "fat-tree:k=8"
FIXED_ECN = "32-128"  # the ramp that the controller starts with; none tried is 1% better for ECMP

PERMUTATION = {"workload": "permutation", "size": "16MB"}
SHORT = {"workload": "permutation", "size": "2MB"}
RING = {"workload": "allreduce", "size": "16MB", "steps": 3}
HALVING = {"workload": "allreduce", "size": "16MB", "algorithm": "halving-doubling", "declare": True}
WEB = {"workload": "poisson", "load": 0.6, "duration": "12ms"}
INCAST = {"workload": "incast", "size": "2MB", "fan_in": 127}


class Row(NamedTuple):
    title: str
    settings: dict[str, Any]
    baselines: tuple[str, ...] = ("ecmp",)


DAMAGED = Row(
    "permutation, 16 MB, 5% of cables missing, step 3",
    PERMUTATION | {"steps": 3, "topology": f"{K8},missing=5%"},
)
ROWS = [
    Row("permutation, 16 MB, step 3", PERMUTATION | {"steps": 3}),
    Row("permutation, 2 MB, declared, step 1", SHORT | {"declare": True}),
    Row("permutation, 16 MB, step 1", PERMUTATION, baselines=("ecmp", "flowlet")),
    Row("permutation, 2 MB, step 1", SHORT, baselines=("ecmp", "flowlet")),
    Row("ring all-reduce, shuffled ranks, step 3", RING),
    Row("halving-doubling, declared, ranks in host order, step 3", HALVING | {"steps": 3, "shuffle": False}),
    Row("halving-doubling, declared, shuffled ranks, step 1", HALVING),
    Row("... with a rendezvous before each round", HALVING | {"rendezvous": True}),
    Row("all-to-all, 64 KB a pair, step 3", {"workload": "alltoall", "size": "64KB", "steps": 3}),
    DAMAGED,
    Row("127-to-1 incast, 2 MB each", INCAST),
]
WEB_RUNS = {
    "`adaptive`": WEB,
    "`ecmp`, fixed thresholds": WEB | {"routing": "ecmp", "ecn_frames": FIXED_ECN},
    "one switch for all hosts": WEB | {"topology": "leaf-spine:leaves=1,spines=1,hosts=128,delay=3us"},
}


def measure(settings: dict[str, Any]) -> dict[str, Any]:
    result = api.run(**settings)
    if result.errors:
        raise RuntimeError(f"{settings}: {result.errors}")
    figures = {
        "over_ideal": [step.over_ideal for step in result.steps],
        "completion_s": result.steps[-1].completion_s,
        "reordered": result.measured.frames.reordered,
    }
    if settings["workload"] == "incast":
        figures |= {"fairness": result.labels()["incast"].fairness, "late_replays": late_replays(result)}
    if settings["workload"] == "poisson":
        behind = behind_another(result)
        figures |= {"p99": np.percentile(result.slowdown, 99), "behind": behind.mean()}
        figures["p99_alone"] = np.percentile(result.slowdown[0, ~behind], 99)
    if "missing" in settings["topology"]:
        whole = api.prepare(**settings | {"topology": K8})
        figures["best_s"] = least_sharing(result) * whole.ideal.step_s
    return figures


def late_replays(result: Result) -> float:
    """The same run again, stopped to count at 1 ms: replays after that, over frames delivered after that."""
    fabric = SimFabric(result.scenario)
    fabric.boot()
    traffic = fabric.connect(result.scenario.flows)
    fabric.run_step(traffic, 1e-3)
    early = fabric.frame_counts()
    fabric.run_until(lambda: not traffic.is_running, 1)
    late = fabric.frame_counts()
    return (late.replayed - early.replayed) / (late.delivered - early.delivered)


def behind_another(result: Result) -> np.ndarray:
    """The flows that began while an earlier one still held their TTP link."""
    link, start_s, end_s = (
        result.scenario.flows.links.of_flow,
        result.measured.start_s[0],
        result.measured.end_s[0],
    )
    order = np.lexsort((start_s, link))
    earlier, later = order[:-1], order[1:]
    behind = np.zeros(len(link), bool)
    behind[later] = (link[later] == link[earlier]) & (start_s[later] < end_s[earlier])
    return behind


def least_sharing(result: Result) -> int:
    """No single-path placement puts fewer flows on its worst cable than a leaf must on its own uplinks."""
    topology, flows = result.scenario.topology, result.scenario.flows
    leaf = [topology.ports[host][1].peer for host in topology.hosts]
    crossing = [
        (leaf[src], leaf[dst])
        for src, dst in zip(flows.src, flows.dst, strict=True)
        if leaf[src] != leaf[dst]
    ]
    return max(
        math.ceil(count / (len(topology.ports[name]) - leaf.count(name)))
        for side in zip(*crossing, strict=True)
        for name, count in Counter(side).items()
    )


class Runs:
    def __init__(self, folder: Path, seeds: range) -> None:
        self._file, self._seeds = folder / "runs.jsonl", seeds
        self._file.touch()
        self._done = dict(map(json.loads, self._file.read_text().splitlines()))

    def _keys(self, settings: dict[str, Any]) -> list[str]:
        whole = {"topology": K8, "routing": "adaptive", "lanes": 1} | settings
        return [json.dumps(whole | {"seed": seed}, sort_keys=True) for seed in self._seeds]

    def make(self, wanted: list[dict[str, Any]], workers: int | None) -> None:
        by_seed = zip(*map(self._keys, wanted), strict=True)
        keys = [key for keys in by_seed for key in keys if key not in self._done]
        with ProcessPoolExecutor(workers) as pool, self._file.open("a") as file:
            results = zip(keys, pool.map(measure, map(json.loads, keys)), strict=True)
            for key, figures in track(results, "Simulating", len(keys), transient=True):
                self._done[key] = figures
                print(json.dumps([key, figures]), file=file, flush=True)

    def of(self, settings: dict[str, Any], figure: str) -> list[Any]:
        return [self._done[key][figure] for key in self._keys(settings)]

    def over_ideal(self, row: Row, routing: str) -> list[float]:
        return [steps[-1] for steps in self.of(row.settings | {"routing": routing}, "over_ideal")]


def spread(values: list[float]) -> str:
    return f"{statistics.mean(values):.3f} ({min(values):.2f} to {max(values):.2f})"


def report(runs: Runs, web_runs: dict[str, dict[str, Any]]) -> None:
    mean = statistics.mean
    print("| time over ideal | `adaptive` | `ecmp` | speed-up | least, of a seed | `flowlet` | reordered |")
    print("|---" * 7 + "|")
    for row in ROWS:
        ours, ecmp = runs.over_ideal(row, "adaptive"), runs.over_ideal(row, "ecmp")
        least = min(theirs / own for own, theirs in zip(ours, ecmp, strict=True))
        flowlet = f"{mean(runs.over_ideal(row, 'flowlet')):.2f}" if "flowlet" in row.baselines else ""
        cells = [spread(ours), f"{mean(ecmp):.2f}", f"{mean(ecmp) / mean(ours):.2f}", f"{least:.2f}", flowlet]
        print(f"| {row.title} | {' | '.join(cells)} | {sum(runs.of(row.settings, 'reordered'))} |")

    times = zip(runs.of(DAMAGED.settings, "completion_s"), runs.of(DAMAGED.settings, "best_s"), strict=True)
    print(f"\nCables missing, over the bound on single paths: {spread([own / best for own, best in times])}")
    print(f"Incast: Jain's index {spread(runs.of(INCAST, 'fairness'))}", end="")
    print(f"; replayed after 1 ms {mean(runs.of(INCAST, 'late_replays')):.2%}\n")
    print("| web search, 60% load | p99 slowdown | flows behind another | p99 of the rest | reordered |")
    print("|---" * 5 + "|")
    for name, settings in web_runs.items():
        p99, behind, alone = (mean(runs.of(settings, figure)) for figure in ("p99", "behind", "p99_alone"))
        print(f"| {name} | {p99:.1f} | {behind:.1%} | {alone:.2f} | {sum(runs.of(settings, 'reordered'))} |")


def plot(runs: Runs, file: Path) -> None:
    figure = Figure(figsize=(9, 5.5), layout="constrained")
    axes = figure.subplots()
    for offset, routing, colour in ((-0.2, "adaptive", "#0072B2"), (0.2, "ecmp", "#E69F00")):
        values = np.array([runs.over_ideal(row, routing) for row in ROWS])
        means = values.mean(axis=1)
        reach = np.abs([means - values.min(axis=1), values.max(axis=1) - means])
        axes.barh(np.arange(len(ROWS)) + offset, means, 0.4, xerr=reach, color=colour, label=routing)
    axes.axvline(1, color="black", linestyle=":")
    axes.set_yticks(range(len(ROWS)), [row.title for row in ROWS])
    axes.set_xlabel("time over ideal: mean and range of the seeds")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(file, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("out/collectives"))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--workers", type=int, help="by default, one a core")
    parser.add_argument("--bmv2", action="store_true")
    parser.add_argument("--sizes", default="web-search", help="a file with the measured web-search sizes")
    options = parser.parse_args()
    web_runs = {name: settings | {"sizes": options.sizes} for name, settings in WEB_RUNS.items()}
    options.out.mkdir(parents=True, exist_ok=True)
    runs = Runs(options.out, range(FIRST_SEED, FIRST_SEED + options.seeds))
    wanted = [row.settings | {"routing": routing} for row in ROWS for routing in ("adaptive", *row.baselines)]
    runs.make([*wanted, *web_runs.values()], options.workers)
    report(runs, web_runs)
    plot(runs, options.out / "collectives.png")
    if options.bmv2:
        live_fabrics.permutation(argparse.Namespace(target=["bmv2"], seeds=min(options.seeds, 5)))


if __name__ == "__main__":
    main()
