"""Times all-reduces by Gloo and by ttpoe, in turns, in one job. Prints the median seconds for each size."""

import argparse
import json
import statistics
import time

import torch
from torch import distributed as dist

import ttpoe.torch  # noqa: F401 (it registers the back end)


def all_reduce_s(group: dist.ProcessGroup, tensor: torch.Tensor, repeats: int) -> float:
    """The slowest rank's mean. The sums are checked."""
    tensor.fill_(1)
    dist.barrier(group)
    start_s = time.perf_counter()
    for _ in range(repeats):
        dist.all_reduce(tensor, group=group)
    elapsed_s = torch.tensor((time.perf_counter() - start_s) / repeats)
    assert (tensor == float(dist.get_world_size()) ** repeats).all()
    dist.all_reduce(elapsed_s, dist.ReduceOp.MAX, group)
    return elapsed_s.item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="+", help="in bytes")
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--warm-ups", type=int, default=1, help="further turns, which are not counted")
    parser.add_argument("--repeats", type=int, default=1, help="in each turn")
    parser.add_argument("--backends", default="gloo,ttpoe")
    options = parser.parse_args()
    backends = options.backends.split(",")
    dist.init_process_group(backends[0])
    groups = {name: dist.new_group(backend=name) for name in backends[1:]} | {backends[0]: dist.group.WORLD}
    for size in options.sizes:
        tensor, times_s = torch.empty(size // 4), {name: [] for name in backends}
        repeats = min(options.repeats, max(1, (32 << 20) // size))
        for _ in range(options.warm_ups + options.turns):
            for name in backends:
                times_s[name].append(all_reduce_s(groups[name], tensor, repeats))
        if dist.get_rank() == 0:
            print(
                json.dumps(
                    {"bytes": size}
                    | {name: statistics.median(times_s[name][options.warm_ups :]) for name in backends}
                )
            )
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
