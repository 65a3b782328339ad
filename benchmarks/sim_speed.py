"""The simulator's speed beside htsim's, and its set-up time, memory and pauses.

python -m benchmarks.sim_speed --htsim PATH/htsim_uec --samples FOLDER

FOLDER holds htsim's two permutations and their topologies, at any depth. In that comparison both
sides have 1 KB payloads, and ours has one lane. `rivals_htsim` compares what the two fabrics achieve.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from ttp_lab import api

# The matrix, the topology, and its hosts' rate in Mb/s, which htsim must be told as well.
CASES = [
    ("perm_128n_128c_2MB.cm", "fat_tree_128_1os.topo", 100_000),
    ("perm_1024n_1024c_0u_2000000b.cm", "fat_tree_1024_1os.topo", 200_000),
]
TTPFABRIC = [sys.executable, "-m", "ttp_lab.cli"]


class Finished(NamedTuple):
    output: str
    wall_s: float
    peak_mb: float


def execute(command: list[str]) -> Finished:
    """In a folder of its own, since htsim writes logs there."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        began_s = time.perf_counter()
        child = subprocess.Popen(command, stdout=output, cwd=folder)
        _, status, usage = os.wait4(child.pid, 0)
        wall_s, child.returncode = time.perf_counter() - began_s, os.waitstatus_to_exitcode(status)
        if child.returncode:
            sys.exit(f"{' '.join(command)} exited with {child.returncode}")
        output.seek(0)
        return Finished(output.read(), wall_s, usage.ru_maxrss / 1024)


def run_json(*arguments: str) -> tuple[dict[str, Any], Finished]:
    finished = execute([*TTPFABRIC, "run", *arguments, "--json"])
    return json.loads(finished.output), finished


def find(folder: Path, name: str) -> str:
    for path in sorted(folder.rglob(name)):
        return str(path.resolve())
    sys.exit(f"{folder} holds no {name}")


def beside_htsim(htsim: Path, samples: Path, repeats: int) -> None:
    print("Data frames delivered a second, best of", repeats, "turns each; neither side's set-up counts")
    for matrix_name, topology_name, rate_mbps in CASES:
        matrix, topology = find(samples, matrix_name), find(samples, topology_name)
        peer = [str(htsim.resolve()), "-sender_cc_only", "-mtu", "1088", "-tm", matrix, "-topo", topology]
        peer += ["-linkspeed", str(rate_mbps), "-end"]
        whole, setup, ours = [], [], []
        for _ in range(repeats):
            whole.append(execute([*peer, "100000"]))
            setup.append(execute([*peer, "1"]).wall_s)
            ours.append(run_json(matrix, "--topology", topology, "--lanes", "1"))
        frames, acks = map(int, re.findall(r"New: (\d+) .* ACKs: (\d+)", whole[0].output)[0])
        peer_rate = frames / (min(each.wall_s for each in whole) - min(setup))
        result, finished = min(ours, key=lambda pair: pair[0]["wall_s"]["run"])
        rate = result["frames"]["delivered"] / result["wall_s"]["run"]
        print(
            f"  {matrix_name}: sim {rate:,.0f}, htsim {peer_rate:,.0f}: {rate / peer_rate:.2f} x\n"
            f"    sim: {result['frames']['delivered']:,} frames, each with its ACK; set-up "
            f"{result['wall_s']['setup']:.1f} s; {finished.peak_mb:,.0f} MB\n"
            f"    htsim: {frames:,} frames, {acks:,} ACKs; set-up {min(setup):.1f} s"
        )


def run_wall_s(workload: str, repeats: int, **options: Any) -> float:
    return min(api.run(workload, **options).measured.run_wall_s for _ in range(repeats))


def alone(repeats: int) -> None:
    tiny = [run_json("permutation", "--size", "1KB")[1].wall_s for _ in range(repeats)]
    print(f"A tiny run with warm caches: {min(tiny):.2f} s")

    result, finished = run_json("permutation", "--topology", "fat-tree:k=16")
    print(f"k=16: discovered and programmed in {result['wall_s']['setup']:.1f} s; {finished.peak_mb:,.0f} MB")

    for size in ("2MB", "20MB"):
        result, finished = run_json("permutation", "--topology", "fat-tree:k=8", "--size", size)
        print(f"k=8, {size} flows: {result['wall_s']['run']:.2f} s, {finished.peak_mb:,.0f} MB")

    for k in (4, 8):
        none_s, usual_s, long_s = (
            run_wall_s("permutation:size=1KB", repeats, topology=f"fat-tree:k={k}", steps=11, pause=pause)
            / 10
            for pause in ("0", "20ms", "10s")
        )
        print(
            f"k={k}: a 20 ms pause, with the controller's work on the step before it, costs "
            f"{(usual_s - none_s) * 1e3:.1f} ms; each idle 20 ms after that, {(long_s - usual_s) * 2:.3f} ms"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--htsim", type=Path, help="htsim_uec, built optimised; without it, no comparison")
    parser.add_argument("--samples", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if bool(arguments.htsim) != bool(arguments.samples):
        parser.error("--htsim and --samples go together")
    # A child's peak memory is never below its parent's, so the runs in this process come last.
    run_json("permutation", "--size", "1KB")  # fills the caches
    if arguments.htsim:
        beside_htsim(arguments.htsim, arguments.samples, arguments.repeats)
    alone(arguments.repeats)


if __name__ == "__main__":
    main()
