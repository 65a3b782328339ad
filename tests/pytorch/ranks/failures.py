"""Each goes wrong on purpose. A rank gives what it raised."""

import os
import signal
import time
from datetime import timedelta

import torch
from torch import distributed as dist
from torch import nn

from tests.pytorch.ranks.common import world
from tests.pytorch.worlds import outcome

LARGE = 300_000

#: What rank 1 calls, and what the others do.
MISMATCHES = {
    "kind": (lambda: dist.broadcast(torch.ones(4), 0), lambda: dist.all_reduce(torch.ones(4))),
    "size": (lambda: dist.all_reduce(torch.ones(LARGE + 1)), lambda: dist.all_reduce(torch.ones(LARGE))),
    "type": (lambda: dist.all_reduce(torch.ones(4).int()), lambda: dist.all_reduce(torch.ones(4))),
    "op": (lambda: dist.all_reduce(torch.ones(4), dist.ReduceOp.MAX), lambda: dist.all_reduce(torch.ones(4))),
    "root": (lambda: dist.broadcast(torch.ones(4), 1), lambda: dist.broadcast(torch.ones(4), 0)),
    "barrier": (dist.barrier, lambda: dist.all_gather_single(torch.ones(4), torch.ones(1))),
    "split": (
        lambda: dist.all_to_all_single(torch.ones(4), torch.ones(5), [1] * 4, [2, 1, 1, 1]),
        lambda: dist.all_to_all_single(torch.ones(4), torch.ones(4)),
    ),
}


def mismatches():
    """A rank whose own part was right may finish it, and then hears of the fault in its next call."""
    outcomes = {}
    for name, (odd, usual) in MISMATCHES.items():
        with world(timeout_s=20) as (rank, _):
            outcomes[name] = outcome(odd if rank == 1 else usual) or outcome(dist.barrier)
    return outcomes


def killed(during):
    with world() as (rank, _):
        model = nn.parallel.DistributedDataParallel(nn.Linear(4, 4))
        loss = model(torch.ones(4)).sum()
        dist.barrier()
        if rank == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        calls = {
            "backward": loss.backward,
            "all_reduce": lambda: dist.all_reduce(torch.ones(LARGE)),
            "recv": lambda: dist.recv(torch.ones(1), 2),
        }
        calls[during]()


def left():
    with world() as (rank, _):
        dist.barrier()
        if rank != 2:
            dist.all_reduce(torch.ones(1))


def late():
    with world() as (rank, _):
        group = dist.new_group(timeout=timedelta(seconds=0.3))
        if rank == 2:
            time.sleep(2.5)
        first = outcome(dist.all_reduce, torch.ones(1), dist.ReduceOp.SUM, group)
        dist.all_reduce(count := torch.ones(1))
        return first, count.item()


def absent():
    if os.environ["RANK"] != "2":
        with world(timeout_s=0.5):
            pass


def joins():
    with world():
        pass
