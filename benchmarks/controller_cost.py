"""Fit what `sim` charges for the controller's work: `python -m benchmarks.controller_cost`.

It times the real controller's calls in simulated runs, by processor time, and prints a table for
`ttp_lab/sim/cost.py`. Other runs then give the error of that fit, and of the table in use.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import numpy as np
from scipy.optimize import nnls

from ttp_controller.core import Controller
from ttp_lab import api
from ttp_lab.sim.cost import COST_NS

CUT = {"faults": [{"kind": "cable_down", "cable": "busiest", "at": "30%"}], "pause": "100ms"}
#: With one lane unless they say otherwise, since only then does the controller plan.
FITTED = [
    ("permutation", "fat-tree:k=4", CUT),
    ("permutation", "fat-tree:k=8", CUT),
    ("permutation", "fat-tree:k=16", {"size": "200KB", "pause": "1s"}),
    ("permutation", "fat-tree:k=8,missing=5%", {"size": "500KB"}),
    ("alltoall", "fat-tree:k=6", {"size": "16KB"}),
    ("allreduce", "leaf-spine:leaves=8,spines=4,hosts=8", {"size": "2MB", "declare": True}),
    ("incast", "fat-tree:k=4", {}),
    ("permutation", "fat-tree:k=10", {**CUT, "size": "500KB", "lanes": "auto"}),
    ("permutation", "fat-tree:k=8", {"size": "16MB", "lanes": "auto"}),
]
CHECKED = [
    ("permutation", "fat-tree:k=12", {"size": "500KB", "pause": "1s"}),
    ("permutation", "leaf-spine:leaves=16,spines=8,hosts=8", {"size": "1MB", **CUT}),
    ("allreduce", "fat-tree:k=6,missing=10%", {"size": "2MB", "algorithm": "halving-doubling"}),
    ("poisson", "fat-tree:k=4", {"flows": 200, "sizes": "200KB"}),
    ("kvcache", "fat-tree:k=4", {"declare": True}),
    ("permutation", "fat-tree:k=8", {**CUT, "lanes": "auto"}),
]
REPEATS = 3
#: Shorter sums are mostly noise.
LEAST_NS = 100_000


@dataclass
class Sum:
    time_ns: int = 0
    work: Counter[str] = field(default_factory=Counter)


def timed_calls(
    workload: str, topology: str, settings: Mapping[str, Any]
) -> list[tuple[int, dict[str, int]]]:
    """The time and the work of each call of the controller in one run."""
    calls = []
    clock = time.thread_time_ns
    overhead_ns = int(np.median([-clock() + clock() for _ in range(1000)]))

    def timed(method: Callable[..., None]) -> Callable[..., None]:
        def call(controller: Controller, *arguments: object) -> None:
            before, began_ns = dict(controller.work), clock()
            method(controller, *arguments)
            time_ns = clock() - began_ns - overhead_ns
            work = {name: more for name, n in controller.work.items() if (more := n - before.get(name, 0))}
            calls.append((time_ns, work))

        return call

    methods = {
        name: timed(getattr(Controller, name)) for name in ("packet_in", "answered", "tick", "declare")
    }
    with mock.patch.multiple(Controller, **methods):
        api.run(workload, topology=topology, steps=2, **{"lanes": 1, **settings})
    return calls


def measure(workload: str, topology: str, settings: Mapping[str, Any]) -> list[Sum]:
    """A sum for each kind of call. Calls are of a kind if they did the same kinds of work.

    A run repeats exactly, and a busy machine only adds time, so each call counts with its quickest.
    """
    sums: defaultdict[frozenset[str], Sum] = defaultdict(Sum)
    for same in zip(*(timed_calls(workload, topology, settings) for _ in range(REPEATS)), strict=True):
        time_ns, work = min(same, key=lambda call: call[0])
        sums[frozenset(work)].time_ns += time_ns
        sums[frozenset(work)].work.update(work)
    return [each for each in sums.values() if each.work and each.time_ns >= LEAST_NS]


def fit(sums: list[Sum]) -> dict[str, float]:
    """Least squares of the relative error, with no cost below zero."""
    shares = np.array([[each.work[name] / each.time_ns for name in COST_NS] for each in sums])
    scale = np.maximum(shares.max(axis=0), 1e-12)
    costs_ns = nnls(shares / scale, np.ones(len(sums)))[0] / scale
    return {name: float(f"{cost_ns:.2g}") for name, cost_ns in zip(COST_NS, costs_ns, strict=True)}


def errors(runs: list[list[Sum]], costs_ns: Mapping[str, float]) -> str:
    def ratio(sums: list[Sum]) -> float:
        charged_ns = sum(costs_ns[name] * n for each in sums for name, n in each.work.items())
        return charged_ns / sum(each.time_ns for each in sums)

    whole, kinds = [ratio(run) for run in runs], [ratio([each]) for run in runs for each in run]
    return (
        f"whole runs {min(whole):.2f} to {max(whole):.2f}; {len(kinds)} kinds of call {min(kinds):.2f} to "
        f"{max(kinds):.2f}, with a median error of {np.median(np.abs(np.subtract(kinds, 1))):.0%}"
    )


def main() -> None:
    fitted, checked = ([measure(*run) for run in runs] for runs in (FITTED, CHECKED))
    costs_ns = fit([each for run in fitted for each in run])
    for name, cost_ns in costs_ns.items():
        print(f'    "{name}": {cost_ns:_.10g},')
    print("charged over measured time")
    print(f"this fit, on its own runs: {errors(fitted, costs_ns)}")
    print(f"this fit, on other runs: {errors(checked, costs_ns)}")
    print(f"the table in use, on other runs: {errors(checked, COST_NS)}")


if __name__ == "__main__":
    main()
