"""The simulator's time and memory as a whole process, beside htsim's.

python -m benchmarks.sim_speed [--htsim PATH/htsim_uec] [ROW ...]

Without rows it runs them all, which takes some minutes and 10 GB. Without htsim it gives our own figures.
It exits with 1 if a row misses its target.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.htsim import PAYLOAD_BYTES, Case, our_arguments, run_htsim, write_matrix
from benchmarks.processes import Finished, execute, run_json

RATE_GBPS = 400
BALANCER = "reps"


class Bench(NamedTuple):
    matrix: Path
    htsim: Path | None
    repeats: int
    seed: int


class Figure(NamedTuple):
    text: str
    #: None where there is no target.
    is_met: bool | None = None


class Run(NamedTuple):
    result: dict[str, Any]
    finished: Finished

    @property
    def setup_s(self) -> float:
        """All but the steps: starting Python, reading, booting the fabric, scoring and printing."""
        return float(self.finished.wall_s - self.result["wall_s"]["run"])

    def __str__(self) -> str:
        over_ideal, (_, wall_s, peak_mb) = self.result["steps"][0]["over_ideal"], self.finished
        return f"sim {wall_s:.2f} s, set-up {self.setup_s:.2f} s; {peak_mb:,.0f} MB; {over_ideal:.2f} x ideal"


def ours(bench: Bench, topology: str, **variables: str) -> Run:
    return Run(*run_json(*our_arguments(bench.matrix, topology, bench.seed), **variables))


def quickest(runs: list[Run]) -> Run:
    return min(runs, key=lambda run: run.finished.wall_s)


def beside_htsim(case: Case, bench: Bench, judges_speed: bool = True) -> list[Figure]:
    """The two take turns, so that a change in the machine's speed meets both."""
    write_matrix(bench.matrix, case.hosts, case.size_bytes, bench.seed)
    runs, peers = [], []
    for _ in range(bench.repeats):
        runs.append(ours(bench, case.topology))
        if bench.htsim:
            peers.append(run_htsim(bench.htsim, bench.matrix, case, BALANCER, bench.seed)[1])
    run = quickest(runs)
    if not peers:
        return [Figure(str(run))]
    peer = min(peers, key=lambda each: each.wall_s)
    speed, memory = peer.wall_s / run.finished.wall_s, run.finished.peak_mb / peer.peak_mb
    return [
        Figure(str(run)),
        Figure(f"htsim {peer.wall_s:.2f} s; {peer.peak_mb:,.0f} MB"),
        Figure(f"{speed:.2f} x htsim's speed", speed >= 3 if judges_speed else None),
        Figure(f"{memory:.2f} x its memory", memory <= 1 if case.hosts >= 8192 else None),
    ]


def few_flows(bench: Bench) -> list[Figure]:
    case = Case(32, RATE_GBPS, 2_000_000)
    write_matrix(bench.matrix, case.hosts, case.size_bytes, bench.seed, senders=8)
    run = quickest([ours(bench, case.topology) for _ in range(bench.repeats)])
    return [
        Figure(str(run)),
        Figure("set-up within 10 s", run.setup_s <= 10),
        Figure("all within 12 s", run.finished.wall_s <= 12),
    ]


def largest(shape: str, hosts: int, bench: Bench) -> list[Figure]:
    write_matrix(bench.matrix, hosts, 256_000, bench.seed)
    run = ours(bench, f"{shape},rate={RATE_GBPS}G")
    return [
        Figure(str(run)),
        Figure("within 3 minutes and 16 GB", run.finished.wall_s < 180 and run.finished.peak_mb < 16_000),
    ]


def threads(case: Case, bench: Bench) -> list[Figure]:
    write_matrix(bench.matrix, case.hosts, case.size_bytes, bench.seed)
    turns = [
        [ours(bench, case.topology, TTPFABRIC_THREADS=count) for count in "12"] for _ in range(bench.repeats)
    ]
    one, two = (quickest(list(runs)) for runs in zip(*turns, strict=True))
    steps, whole = (
        one.result["wall_s"]["run"] / two.result["wall_s"]["run"],
        one.finished.wall_s / two.finished.wall_s,
    )
    return [
        Figure(f"one thread: {one}"),
        Figure(f"two threads: {two}"),
        Figure(f"the steps run {steps:.2f} x as fast, and the whole process {whole:.2f} x", steps >= 1.6),
        Figure("the results are the same", one.result | {"wall_s": 0} == two.result | {"wall_s": 0}),
    ]


def address_space(bench: Bench) -> list[Figure]:
    topology = Case(16, RATE_GBPS, 0).topology
    program = (
        "from ttp_lab import api\n"
        f"api.run('permutation', size='2MB', topology='{topology}', payload={PAYLOAD_BYTES})\n"
        "print(open('/proc/self/status').read().split('VmPeak:')[1].split()[0])"
    )
    finished = execute([sys.executable, "-c", program])
    return [Figure(f"{int(finished.output) / 1024:,.0f} MB mapped, {finished.peak_mb:,.0f} MB used")]


def tiny(bench: Bench) -> list[Figure]:
    return [
        Figure(str(quickest([Run(*run_json("permutation", "--size=1KB")) for _ in range(bench.repeats)])))
    ]


ROWS: dict[str, tuple[str, Callable[[Bench], list[Figure]]]] = {
    "tiny": ("16 hosts x 1 KB", tiny),
    "128": ("128 hosts x 16 MB", partial(beside_htsim, Case(8, RATE_GBPS, 16_000_000))),
    "1024": ("1,024 hosts x 2 MB", partial(beside_htsim, Case(16, RATE_GBPS, 2_000_000))),
    "8192": ("8,192 hosts x 2 MB", partial(beside_htsim, Case(32, RATE_GBPS, 2_000_000))),
    "8192-short": (
        "8,192 hosts x 256 KB",
        partial(beside_htsim, Case(32, RATE_GBPS, 256_000), judges_speed=False),
    ),
    "8-flows": ("8 flows of 2 MB on 8,192 hosts", few_flows),
    "32768": ("32,768 hosts x 256 KB, 4:1", partial(largest, "fat-tree:k=32,hosts=64", 32_768)),
    "35152": ("35,152 hosts x 256 KB, 1:1", partial(largest, "fat-tree:k=52", 35_152)),
    "threads": ("1,024 hosts x 2 MB, on threads", partial(threads, Case(16, RATE_GBPS, 2_000_000))),
    "threads-8192": ("8,192 hosts x 2 MB, on threads", partial(threads, Case(32, RATE_GBPS, 2_000_000))),
    "address-space": ("1,024 hosts x 2 MB, address space", address_space),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--htsim", type=Path, help="htsim_uec, built optimised")
    parser.add_argument("--repeats", type=int, default=1, help="each time is the least of so many")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row {unknown.pop()}; choose from {', '.join(ROWS)}")
    if arguments.htsim and not arguments.htsim.is_file():
        parser.error(f"there is no file {arguments.htsim}")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        htsim = arguments.htsim and arguments.htsim.resolve()
        bench = Bench(Path(folder) / "permutation.cm", htsim, max(arguments.repeats, 1), arguments.seed)
        write_matrix(bench.matrix, 16, 10_000, bench.seed)
        ours(bench, "fat-tree:k=4")  # fills the caches
        for title, measure in (ROWS[name] for name in arguments.rows or ROWS):
            print(title, flush=True)
            for text, is_met in measure(bench):
                print(f"  {text}{'' if is_met is None else ': met' if is_met else ': MISSED'}", flush=True)
                missed |= is_met is False
    sys.exit(missed)


if __name__ == "__main__":
    main()
