"""Our models of the rivals beside htsim's, on the same flows with 4 KB payloads.

python -m benchmarks.rivals_models FOLDER      that holds htsim_uec and htsim_roce

Spraying is compared with the best of htsim's balancers. RoCE is compared without a congestion control, since
htsim's DCQCN takes too long for these runs; `rivals_hpcc` checks ours. Exits with 1 if a row is too far off.
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import numpy as np

from benchmarks.htsim import HTSIM_HEADER_BYTES, PAYLOAD_BYTES, Case, write_matrix
from benchmarks.processes import execute
from benchmarks.rivals_htsim import BALANCERS, row
from ttp_input.units import format_size
from ttp_lab import api


class Trial(NamedTuple):
    case: Case
    #: 0 for a permutation.
    fan_in: int
    seeds: int


SPRAYING = [
    Trial(Case(8, 100, 2_000_000), 0, 3),
    Trial(Case(8, 400, 2_000_000), 0, 3),
    Trial(Case(8, 100, 256_000), 127, 3),
    Trial(Case(8, 400, 1_000_000), 32, 3),
    Trial(Case(16, 400, 1_000_000), 0, 1),
    Trial(Case(16, 400, 100_000), 1023, 1),
]
#: The two hash differently, so a permutation needs many seeds.
ROCE = [Trial(Case(8, 100, 1_000_000), 0, 12), Trial(Case(8, 100, 256_000), 127, 3)]
OUR_SPRAYING = {"stack": "spray"}, {"stack": "spray", "routing": "spray"}
#: With these, a port of either simulator pauses at about 100 frames.
OUR_ROCE, THEIR_ROCE = (
    {"stack": "roce", "cc": "dcqcn_nic:window=0,min_rate=1"},
    "-pfc_thresholds 100 110 -q 2000",
)


def write(path: Path, trial: Trial, seed: int) -> None:
    case = trial.case
    if not trial.fan_in:
        write_matrix(path, case.hosts, case.size_bytes, seed)
        return
    victim, *others = np.random.default_rng(seed).permutation(case.hosts)
    flows = [f"{src}->{victim} id {src + 1} start 0 size {case.size_bytes}" for src in others[: trial.fan_in]]
    path.write_text("\n".join([f"Nodes {case.hosts}", f"Connections {len(flows)}", *flows, ""]))


def theirs_us(program: Path, matrix: Path, trial: Trial, seed: int, options: str) -> float:
    case = trial.case
    # htsim_roce runs to its end time, whatever has finished.
    end_us = round(max(1.5 * trial.fan_in, 12) * 8e-3 * case.size_bytes / case.rate_gbps)
    options += f" -nodes {case.hosts} -linkspeed {case.rate_gbps * 1000} -end {end_us} -seed {seed}"
    ends = re.findall(
        r"finished at (\S+)", execute([str(program), "-tm", str(matrix), *options.split()]).output
    )
    if len(ends) != (trial.fan_in or case.hosts):
        sys.exit(f"with {options}, htsim finished only {len(ends)} flows")
    return max(map(float, ends))


def compare(
    program: Path, trial: Trial, first: int, theirs: list[str], ours: tuple[dict, ...], most: float
) -> bool:
    """Prints a row, and tells whether each of ours is within `most` of their best."""
    times_us = []
    with tempfile.TemporaryDirectory() as folder:
        matrix = Path(folder) / "flows.cm"
        for seed in range(first, first + trial.seeds):
            write(matrix, trial, seed)
            common = {"topology": trial.case.topology, "payload": PAYLOAD_BYTES, "seed": seed}
            times_us.append([theirs_us(program, matrix, trial, seed, options) for options in theirs])
            times_us[-1] += [1e6 * api.run(matrix, **common, **each).steps[0].completion_s for each in ours]
    means_us = [mean(column) for column in zip(*times_us, strict=True)]
    best_us, ours_us, case = min(means_us[: len(theirs)]), means_us[len(theirs) :], trial.case
    cells = [
        f"{trial.fan_in:,} to 1" if trial.fan_in else "permutation",
        f"{case.hosts:,}",
        f"{case.rate_gbps}G",
    ]
    cells += [format_size(case.size_bytes), str(trial.seeds), f"{best_us:,.1f} µs"]
    print(row([*cells, *(f"{us:,.1f} µs, {us / best_us - 1:+.1%}" for us in ours_us)]), flush=True)
    return all(abs(us / best_us - 1) <= most for us in ours_us)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--first", type=int, default=301, help="the first seed")
    given = parser.parse_args()
    heads = ["traffic", "hosts", "rate", "flow", "seeds"]
    print(row([*heads, "htsim_uec", "`--stack spray`", "with `--routing spray`"]), row(["---"] * 8), sep="\n")
    uec = f"-sender_cc_only -mtu {PAYLOAD_BYTES + HTSIM_HEADER_BYTES} -load_balancing_algo"
    balancers = [f"{uec} {name}" for name in BALANCERS]
    met = [
        compare(given.folder / "htsim_uec", each, given.first, balancers, OUR_SPRAYING, 0.10)
        for each in SPRAYING
    ]
    print("", row([*heads, "htsim_roce", "ours"]), row(["---"] * 7), sep="\n")
    roce = [f"-mtu {PAYLOAD_BYTES} -strat ecmp_host -paths 256 {THEIR_ROCE}"]
    met += [compare(given.folder / "htsim_roce", each, given.first, roce, (OUR_ROCE,), 0.15) for each in ROCE]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
