"""What lanes reach with no warning: the first step in `sim`, nothing declared, all defaults.

python -m benchmarks.lanes --sizes WebSearch_distribution.txt --background AliStorage2019.txt
"""

import argparse
import statistics
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from ttp_lab import api
from ttp_lab.results.result import Result
from ttpoe.wire import ACK_BITS, FULL_FRAME_BITS, HEADER_BYTES, WIRE_OVERHEAD_BYTES

FIRST_SEED = 201  # tuning used 1 to 8
K8 = "fat-tree:k=8"
TWO_JOBS = str(Path(__file__).with_name("two-jobs-and-background.toml"))
QUARTER = [{"kind": "cable_slow", "cable": "leaf0-spine0", "rate": "25%", "at": "0s"}]


def over_ideal(result: Result) -> float:
    return result.steps[0].over_ideal or np.nan


def over_linear_program(result: Result) -> float:
    """Over the least time in which the switches' cables can carry all frames and ACKs, on any paths."""
    topology, flows, payload = result.scenario.topology, result.scenario.flows, result.scenario.payload_bytes
    node = {switch: index for index, switch in enumerate(topology.switches)}
    rates = {index: topology.cables[index].rate_bps for index in topology.fabric_cables}
    rates |= {fault.cable: fault.rate_bps for fault in result.scenario.faults}
    ends = np.array([(node[topology.cables[index].a], node[topology.cables[index].b]) for index in rates])
    tails, heads = np.concatenate([ends, ends[:, ::-1]]).T
    arcs = np.arange(len(tails))
    leaving = sparse.coo_array((np.ones(len(arcs)), (tails, arcs)), (len(node), len(arcs)))
    leaving -= sparse.coo_array((np.ones(len(arcs)), (heads, arcs)), leaving.shape)

    leaf = np.array([node[topology.ports[host][1].peer] for host in topology.hosts])
    frames = -(-flows.size_bytes // payload)
    data_bits = 8 * (flows.size_bytes + frames * (HEADER_BYTES + WIRE_OVERHEAD_BYTES))
    supply = np.zeros((len(node), len(node)))  # a row for the traffic of each leaf, in megabits
    for src, dst, bits in ((flows.src, flows.dst, data_bits), (flows.dst, flows.src, frames * ACK_BITS)):
        np.add.at(supply, (leaf[src], leaf[src]), bits / 1e6)
        np.add.at(supply, (leaf[src], leaf[dst]), -bits / 1e6)
    supply = supply[np.unique(leaf)]
    carried = sparse.hstack([sparse.eye_array(len(arcs))] * len(supply))
    megabits_per_us = np.tile(list(rates.values()), 2)[:, None] / 1e12
    conserved = sparse.block_diag([leaving] * len(supply))
    solved = linprog(
        np.append(np.zeros(carried.shape[1]), 1),
        sparse.hstack([carried, -megabits_per_us]),
        np.zeros(len(arcs)),
        sparse.hstack([conserved, np.zeros((supply.size, 1))]),
        supply.ravel(),
        method="highs-ipm",
    )
    return (result.steps[0].completion_s or np.nan) / max(solved.fun / 1e6, result.steps[0].ideal_s)


def mean_phase_us(result: Result) -> float:
    """From a phase's first start to its last end."""
    flows, measured = result.scenario.flows, result.measured
    phases = [flows.label == index for index, label in enumerate(flows.labels) if label != "bg"]
    return statistics.mean(1e6 * (measured.end_s[0, p].max() - measured.start_s[0, p].min()) for p in phases)


def dropped(result: Result) -> float:
    return result.measured.frames.dropped


def p99_slowdown(result: Result) -> float:
    return float(np.percentile(result.slowdown, 99))


def cables_worth(result: Result) -> float:
    full_bps = result.scenario.topology.host_rate_bps * 8 * result.scenario.payload_bytes / FULL_FRAME_BITS
    return 8 * int(result.scenario.flows.size_bytes[0]) / (result.steps[0].completion_s or np.nan) / full_bps


class Row(NamedTuple):
    title: str
    workload: str
    settings: dict[str, Any]
    figures: tuple[Callable[[Result], float], ...] = (over_ideal,)


ROWS = [
    Row("permutation, 2 MB", "permutation", {}),
    Row("permutation, 16 MB", "permutation", {"size": "16MB"}),
    Row("permutation, 256 KB", "permutation", {"size": "256KB"}),
    Row("2 MB at 400G", "permutation", {"topology": f"{K8},rate=400G"}),
    Row("2 MB at 800G", "permutation", {"topology": f"{K8},rate=800G"}),
    Row("2 MB at 400G, `buffer=512`", "permutation", {"topology": f"{K8},rate=400G", "buffer": 512}),
    Row("2 MB at 800G, `buffer=512`", "permutation", {"topology": f"{K8},rate=800G", "buffer": 512}),
    Row("2 MB on k=16", "permutation", {"topology": "fat-tree:k=16"}),
    Row("2 MB, 32 hosts a leaf", "permutation", {"topology": "leaf-spine:leaves=4,spines=32,hosts=32"}),
    Row(
        "halving-doubling, 4 MB, shuffled ranks",
        "allreduce",
        {"algorithm": "halving-doubling", "size": "4MB"},
    ),
    Row("5% of cables missing", "permutation", {"topology": f"{K8},missing=5%"}, (over_linear_program,)),
    Row("a cable at a quarter of its rate", "permutation", {"faults": QUARTER}, (over_linear_program,)),
    Row("0.01% loss on every cable", "permutation", {"topology": f"{K8},loss=0.0001"}),
    Row("127-to-1 incast", "incast", {"fan_in": 127}, (over_ideal, dropped)),
    Row("two jobs and background", TWO_JOBS, {"topology": None}, (mean_phase_us,)),
    Row("the same, declared", TWO_JOBS, {"topology": None, "declare": True}, (mean_phase_us,)),
    Row(
        "one flow of 16 MB over two planes",
        "incast",
        {"topology": f"{K8},planes=2", "size": "16MB", "fan_in": 1, "bystanders": 0},
        (cables_worth,),
    ),
    Row("web search, 60% load", "poisson", {"load": 0.6, "duration": "12ms"}, (p99_slowdown,)),
]


def measure(row: Row, seed: int, options: dict[str, Any]) -> list[float]:
    result = api.run(row.workload, **{"topology": K8, "seed": seed} | row.settings | options)
    if result.errors or result.measured.frames.reordered:
        raise RuntimeError(f"{row.title}, seed {seed}: {result.errors}, {result.measured.frames}")
    return [figure(result) for figure in row.figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--first", type=int, default=FIRST_SEED)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--lanes", default="auto")
    parser.add_argument("--only", nargs="+", default=[""], help="the rows whose titles have one of these")
    parser.add_argument("--workers", type=int, help="by default, one a core")
    parser.add_argument("--sizes", default="web-search", help="a file with the measured web-search sizes")
    parser.add_argument("--background", help="a file with the sizes of the flows beside the two jobs")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.seeds)
    with ProcessPoolExecutor(options.workers) as pool:
        for row in (row for row in ROWS if any(part in row.title for part in options.only)):
            sizes = {"poisson": options.sizes, TWO_JOBS: options.background}.get(row.workload)
            given = {"lanes": options.lanes} | ({"sizes": sizes} if sizes else {})
            runs = [pool.submit(measure, row, seed, given) for seed in seeds]
            for figure, values in zip(
                row.figures, zip(*(run.result() for run in runs), strict=True), strict=True
            ):
                span = f"{statistics.mean(values):.3f} ({min(values):.2f} to {max(values):.2f})"
                print(f"| {row.title} | {figure.__name__} | {span} |", flush=True)


if __name__ == "__main__":
    main()
