"""How the demo's default seed compares with others.

python -m benchmarks.demo_seeds --seeds 40
"""

import argparse

import numpy as np

from ttp_lab import api
from ttp_lab.cli.demo import TYPICAL_SEED
from ttp_lab.cli.demo.story import ROUTINGS, STEPS
from ttp_lab.cli.demo.summary import bystander_share
from ttpoe.wire import FULL_FRAME_BITS, PAYLOAD_BYTES

COLUMNS = ("bystanders, ecmp", "incast, ecmp", "bystanders, adaptive", "incast, adaptive")


def shares(seed: int) -> list[float]:
    """In the last step: the bystanders' share of a lone flow's goodput, and the incast's of its cable."""
    row = []
    for routing in ROUTINGS:
        result = api.run("incast", topology="fat-tree:k=4", steps=STEPS, seed=seed, routing=routing, lanes=1)
        full_bps = result.scenario.topology.host_rate_bps * 8 * PAYLOAD_BYTES / FULL_FRAME_BITS
        row += [bystander_share(result), (result.labels()["incast"].total_goodput_bps or 0) / full_bps]
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=40)
    seeds = sorted({*range(1, parser.parse_args().seeds + 1), TYPICAL_SEED})
    table = np.array([shares(seed) for seed in seeds])
    medians = np.median(table, axis=0)
    nearest = seeds[np.abs(table - medians).sum(axis=1).argmin()]
    rows = {
        "least": table.min(axis=0),
        "median": medians,
        "greatest": table.max(axis=0),
        f"seed {TYPICAL_SEED}, the default": table[seeds.index(TYPICAL_SEED)],
        f"seed {nearest}, nearest the medians": table[seeds.index(nearest)],
    }
    print(" " * 30, *(f"{column:>21}" for column in COLUMNS))
    for name, row in rows.items():
        print(f"{name:30}", *(f"{share:21.1%}" for share in row))


if __name__ == "__main__":
    main()
