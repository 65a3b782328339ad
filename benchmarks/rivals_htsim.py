"""Lanes beside htsim's Ultra Ethernet model, on the same permutations with 4 KB payloads.

python -m benchmarks.rivals_htsim PATH/htsim_uec

Neither pays for opening a connection, and a flow ends when its sender has the last ACK.
Exits with 1 unless, in every row, we finish sooner than htsim's best balancer, with at most half its excess.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from benchmarks.htsim import (
    DELAY_US,
    HTSIM_HEADER_BYTES,
    PAYLOAD_BYTES,
    Case,
    our_arguments,
    run_htsim,
    write_matrix,
)
from benchmarks.processes import run_json
from ttp_input.units import format_size
from ttpoe.wire import CHUNK_BYTES, HEADER_BYTES, MIN_FRAME_BYTES, WIRE_OVERHEAD_BYTES

BALANCERS = ("reps", "bitmap", "oblivious", "mixed")
#: Between two pods. A random permutation of this many hosts always has such a flow.
CABLES = 6


class Framing(NamedTuple):
    """In bytes on the cable."""

    header: int
    ack: int


CASES = [
    Case(8, 100, 256_000),
    Case(8, 100, 2_000_000),
    Case(8, 400, 2_000_000),
    Case(8, 400, 16_000_000),
    Case(16, 400, 2_000_000),
]
HTSIM = Framing(HTSIM_HEADER_BYTES, 64)
OURS = Framing(HEADER_BYTES + CHUNK_BYTES + WIRE_OVERHEAD_BYTES, MIN_FRAME_BYTES + WIRE_OVERHEAD_BYTES)


def ideal_us(case: Case, framing: Framing) -> float:
    """The time of a flow that has the fabric to itself. It is just what htsim takes for a lone flow.

    The ACKs that a host sends to others count as excess. We send about four times as many as htsim.
    """
    frames = -(-case.size_bytes // PAYLOAD_BYTES)
    sent_bytes = case.size_bytes + frames * framing.header
    forwarded_bytes = (CABLES - 1) * (PAYLOAD_BYTES + framing.header) + CABLES * framing.ack
    return 8e-3 * (sent_bytes + forwarded_bytes) / case.rate_gbps + 2 * CABLES * DELAY_US


def ours_us(matrix: Path, case: Case, seed: int) -> float:
    result, _ = run_json(*our_arguments(matrix, case.topology, seed))
    return float(result["steps"][0]["completion_s"]) * 1e6


def compare(program: Path, case: Case, seeds: range) -> bool:
    """Prints a row of the table, and tells whether it meets the target."""
    times_us: dict[str, list[float]] = {name: [] for name in (*BALANCERS, "ours")}
    with tempfile.TemporaryDirectory() as folder:
        matrix = Path(folder) / "permutation.cm"
        for seed in seeds:
            write_matrix(matrix, case.hosts, case.size_bytes, seed)
            times_us["ours"].append(ours_us(matrix, case, seed))
            for balancer in BALANCERS:
                times_us[balancer].append(run_htsim(program, matrix, case, balancer, seed)[0])
    mean_us = {name: mean(each) for name, each in times_us.items()}
    excess = {
        name: us / ideal_us(case, OURS if name == "ours" else HTSIM) - 1 for name, us in mean_us.items()
    }
    best = min(BALANCERS, key=mean_us.__getitem__)
    is_met = mean_us["ours"] < mean_us[best] and excess["ours"] <= excess[best] / 2
    cells = [f"{case.hosts:,}", f"{case.rate_gbps}G", format_size(case.size_bytes)]
    cells += [f"{mean_us[name]:.1f} µs, +{excess[name]:.1%}" for name in mean_us]
    print(row([*cells, f"{excess['ours'] / excess[best]:.2f}", "met" if is_met else "missed"]), flush=True)
    return is_met


def row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("htsim", type=Path, help="htsim_uec")
    parser.add_argument("--first", type=int, default=1, help="the first seed")
    parser.add_argument("--seeds", type=int, default=1, help="how many seeds each mean is of")
    parser.add_argument(
        "--hosts", type=int, choices=sorted({case.hosts for case in CASES}), help="only these"
    )
    arguments = parser.parse_args()
    if not arguments.htsim.is_file():
        parser.error(f"there is no file {arguments.htsim}")
    seeds = range(arguments.first, arguments.first + arguments.seeds)
    print("The slowest flow's time, and its excess over each simulator's own ideal\n")
    heads = ["hosts", "rate", "flow", *BALANCERS, "ttpfabric", "our excess over the best one's", "target"]
    print(row(heads), row(["---"] * len(heads)), sep="\n")
    cases = [case for case in CASES if arguments.hosts in (None, case.hosts)]
    met = [compare(arguments.htsim.resolve(), case, seeds) for case in cases]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
