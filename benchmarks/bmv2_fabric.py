"""How many frames a second BMv2 carries through a k=4 fat-tree, beside another checkout of ttpfabric.

git worktree add ../earlier bf6978f
sudo .venv/bin/python -m benchmarks.bmv2_fabric ../earlier

Each checkout runs a permutation with its own P4, controller and endpoints. The cables are faster than
BMv2 can fill, so the processor sets the pace. It needs root, and an otherwise idle machine.
"""

import argparse
import os
import sys
import tomllib
from pathlib import Path

from benchmarks.processes import run_json
from ttpoe.wire import FULL_FRAME_BITS

HERE = Path(__file__).parents[1]


def frames_per_s(checkout: Path, options: argparse.Namespace, *more: str) -> float:
    """PAYLOADs delivered, each with its ACK."""
    project = tomllib.loads((checkout / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    path = os.pathsep.join(str((checkout / package).parent.resolve()) for package in packages)
    # The delay only lengthens the hosts' timers, so that they outlast the wait for the processor.
    topology = f"fat-tree:k=4,rate={options.rate * FULL_FRAME_BITS},delay={2000 // options.rate}ms,buffer=512"
    chosen = [f"--topology={topology}", f"--size={options.size}", f"--seed={options.seed}", *more]
    result, _ = run_json("permutation", "--target=bmv2", *chosen, PYTHONPATH=path)
    per_s: float = result["frames"]["delivered"] / result["steps"][0]["completion_s"]
    if per_s > 0.9 * 16 * options.rate:
        sys.exit("the cables set the pace: give a higher --rate")
    return per_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("earlier", type=Path, help="the other checkout")
    parser.add_argument("--rate", type=int, default=100, help="of each cable, in frames a second")
    parser.add_argument("--size", default="200KB")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    earlier = frames_per_s(options.earlier, options)
    print(f"{options.earlier}: {earlier:.0f} frames/s", flush=True)
    for title, more in (("this checkout", ()), ("with one lane", ("--lanes=1",))):
        ours = frames_per_s(HERE, options, *more)
        print(f"{title}: {ours:.0f} frames/s, {ours / earlier:.2f} times as many", flush=True)


if __name__ == "__main__":
    main()
