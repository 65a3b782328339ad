"""Whole stacks side by side in `sim`, on 128 hosts with 4 KB payloads.

python -m benchmarks.stacks
python -m benchmarks.stacks --tune --first 1 --seeds 1    tries other parameters for the rivals

Lower is better in every cell. Those within 1% of a row's best are bold.
"""

import argparse
import itertools
import statistics
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from benchmarks.rivals_htsim import row
from ttp_lab import api
from ttp_lab.scenario.stacks import STACKS

SHORT_BYTES = 100_000
#: It runs at full size, since shrinking a run changes how a congestion control behaves.
SMALL_MODEL = "model=mixtral-8x7b,layers=1,hidden=512,ffn=1024,heads=8,kv_heads=8,vocab=2048,seq=1024"
FAT_TREE = {"topology": "fat-tree:k=8"}


def time_ms(result: api.Result) -> float:
    return 1e3 * result.steps[0].completion_s


def mean_slowdown(result: api.Result) -> float:
    return result.slowdown.mean()


def short_flows_tail(result: api.Result) -> float:
    return np.percentile(result.slowdown[0, result.scenario.flows.size_bytes < SHORT_BYTES], 99)


class Case(NamedTuple):
    workload: str
    settings: dict[str, Any]
    #: By the title of its row.
    figures: dict[str, Callable[[api.Result], float]]


CASES = [
    Case("permutation", FAT_TREE, {"permutation, ms": time_ms}),
    Case("incast:fan_in=32,size=1MB,bystanders=0", FAT_TREE, {"incast, ms": time_ms}),
    Case("incast", FAT_TREE, {"incast with bystanders, ms": time_ms}),
    Case(
        f"training:{SMALL_MODEL},ep=8,dp=128,placement=scattered",
        FAT_TREE | {"shrink": 1},
        {"training, ms": time_ms},
    ),
    Case(
        "poisson:load=0.6,duration=2ms",
        FAT_TREE,
        {"mixed sizes, mean slowdown": mean_slowdown, "mixed sizes, short flows' p99": short_flows_tail},
    ),
    Case("failover", FAT_TREE, {"cut cable, ms": time_ms}),
]
_DCQCNS = ["dcqcn", "dcqcn_nic", "dcqcn_nic:window=0"]
_THRESHOLDS = ["2.8us,11us", "8us,64us", "32us,512us"]
TRIALS: dict[str, dict[str, list[Any]]] = {
    "roce": {"cc": _DCQCNS, "ecn_delay": _THRESHOLDS},
    "roce-qps": {"lanes": [4, 16], "cc": _DCQCNS, "ecn_delay": _THRESHOLDS},
    "flowlet": {"flowlet_gap_frames": [12, 45, 225]},
    "spray": {"routing": ["spray", "ecmp"]},
}


def figures(case: Case, settings: Mapping[str, Any], seeds: range) -> list[float]:
    """Means over the seeds."""
    values = []
    for seed in seeds:
        result = api.run(case.workload, payload=4096, seed=seed, **case.settings, **settings)
        if result.errors:
            sys.exit(f"{case.workload}, {settings}, seed {seed}: {'; '.join(result.errors)}")
        values.append([figure(result) for figure in case.figures.values()])
    return np.mean(values, axis=0).tolist()


def print_table(seeds: range) -> None:
    print(row(["", *(f"`{name}`" for name in STACKS)]), row(["---"] * (1 + len(STACKS))), sep="\n")
    for case in CASES:
        columns = [figures(case, {"stack": name}, seeds) for name in STACKS]
        for title, *values in zip(case.figures, *columns, strict=True):
            cells = [f"**{each:#.3g}**" if each < 1.01 * min(values) else f"{each:#.3g}" for each in values]
            print(row([title, *cells]), flush=True)


def print_trials(stacks: list[str], seeds: range) -> None:
    heads = ["stack", "settings", *(title for case in CASES for title in case.figures), "geometric mean"]
    print(row(heads), row(["---"] * len(heads)), sep="\n")
    for stack in stacks:
        for chosen in itertools.product(*TRIALS[stack].values()):
            settings = dict(zip(TRIALS[stack], chosen, strict=True))
            values = [each for case in CASES for each in figures(case, {"stack": stack, **settings}, seeds)]
            cells = [f"{each:#.3g}" for each in (*values, statistics.geometric_mean(values))]
            print(
                row([stack, " ".join(f"{key}={value}" for key, value in settings.items()), *cells]),
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--first", type=int, default=301, help="the first seed")
    parser.add_argument("--seeds", type=int, default=3, help="how many seeds each mean is of")
    parser.add_argument("--tune", nargs="*", choices=TRIALS, help="these stacks, or all rivals")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.seeds)
    if options.tune is None:
        print_table(seeds)
    else:
        print_trials(options.tune or list(TRIALS), seeds)


if __name__ == "__main__":
    main()
