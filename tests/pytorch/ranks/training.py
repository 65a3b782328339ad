"""PyTorch's ways to train in parallel. Each gives its losses."""

import torch
from torch import distributed as dist
from torch import nn
from torch.distributed import pipelining
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import parallel

from tests.pytorch.ranks.common import world

WIDTH, STEPS = 96, 4


def model():
    torch.manual_seed(0)
    return nn.Sequential(*(layer for _ in range(4) for layer in (nn.Linear(WIDTH, WIDTH), nn.Tanh())))


def train(module, seed, step=None):
    optimizer, generator = torch.optim.SGD(module.parameters(), 0.5), torch.Generator().manual_seed(seed)

    def usual(data):
        (loss := nn.functional.mse_loss(module(data), data)).backward()
        return loss.item()

    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        losses.append((step or usual)(torch.randn(8, WIDTH, generator=generator)))
        optimizer.step()
    return losses


def ddp(rank, size):
    return train(nn.parallel.DistributedDataParallel(model(), bucket_cap_mb=0.05), rank)


def fsdp(rank, size, mesh=None):
    module = model()
    for part in (*module[::2], module):
        fully_shard(part, mesh=mesh)
    return train(module, rank)


def hybrid(rank, size):
    return fsdp(rank, size, init_device_mesh("cpu", (2, size // 2), mesh_dim_names=("replica", "shard")))


def tensor_parallel_with_fsdp(rank, size):
    mesh, module = init_device_mesh("cpu", (size // 2, 2), mesh_dim_names=("data", "tensor")), model()
    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    parallel.parallelize_module(module[:3], mesh["tensor"], plan)
    fully_shard(module, mesh=mesh["data"])
    return train(module, rank // 2)


def pipeline(rank, size):
    part = model()[2 * rank : 2 * rank + 2]
    stage = pipelining.PipelineStage(part, rank, size, torch.device("cpu"))
    schedule = pipelining.Schedule1F1B(stage, size, nn.functional.mse_loss)

    def step(data):
        schedule.step(*[data] * (rank == 0), target=data, losses=(losses := []))
        dist.broadcast(total := torch.tensor(float(sum(loss.item() for loss in losses))), size - 1)
        return total.item()

    return train(part, 0, step)


WAYS = [ddp, fsdp, hybrid, tensor_parallel_with_fsdp, pipeline]


def by_both_back_ends():
    losses = {}
    for way in WAYS:
        for backend in ("gloo", "ttpoe"):
            with world(backend) as (rank, size):
                losses.setdefault(way.__name__, []).append(way(rank, size))
    return losses
