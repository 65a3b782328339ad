"""One permutation for both `sim` and htsim's Ultra Ethernet model, with 4 KB payloads.

Both get a fat-tree with cables of 1 us and switches that add no delay, and otherwise their own defaults.
"""

import re
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.processes import Finished, execute

PAYLOAD_BYTES = 4096
HTSIM_HEADER_BYTES = 64
DELAY_US = 1


class Case(NamedTuple):
    k: int
    rate_gbps: int
    size_bytes: int

    @property
    def hosts(self) -> int:
        return self.k**3 // 4

    @property
    def topology(self) -> str:
        return f"fat-tree:k={self.k},rate={self.rate_gbps}G,delay={DELAY_US}us"


def write_matrix(path: Path, host_count: int, size_bytes: int, seed: int, senders: int | None = None) -> None:
    """A permutation in which no host sends to itself. Both simulators number hosts in leaf order."""
    rng, hosts = np.random.default_rng(seed), np.arange(host_count)
    while ((peers := rng.permutation(hosts)) == hosts).any():
        pass
    flows = [
        f"{src}->{dst} id {src + 1} start 0 size {size_bytes}" for src, dst in enumerate(peers[:senders])
    ]
    path.write_text("\n".join([f"Nodes {host_count}", f"Connections {len(flows)}", *flows, ""]))


def our_arguments(matrix: Path, topology: str, seed: int) -> list[str]:
    return [str(matrix), f"--topology={topology}", f"--payload={PAYLOAD_BYTES}", f"--seed={seed}"]


def run_htsim(program: Path, matrix: Path, case: Case, balancer: str, seed: int) -> tuple[float, Finished]:
    """With the slowest flow's time, in microseconds."""
    options = {
        "-tm": matrix,
        "-nodes": case.hosts,
        "-linkspeed": case.rate_gbps * 1000,
        "-mtu": PAYLOAD_BYTES + HTSIM_HEADER_BYTES,
        "-hop_latency": DELAY_US,
        "-switch_latency": 0,
        "-end": 100_000,
        "-seed": seed,
        "-load_balancing_algo": balancer,
    }
    words = [str(word) for pair in options.items() for word in pair]
    finished = execute([str(program), "-sender_cc_only", *words])
    ends = re.findall(r"finished at (\S+)", finished.output)
    if len(ends) != case.hosts:
        sys.exit(f"with {balancer}, htsim finished {len(ends)} of {case.hosts} flows")
    return max(map(float, ends)), finished
