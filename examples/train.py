"""Trains a small transformer to continue arithmetic sequences. Run it with `ttpfabric launch`."""

import argparse

import torch
from torch import distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard

import ttpoe.torch  # noqa: F401 (it registers the back end)

TOKENS, LENGTH, BATCH = 32, 16, 8


class Transformer(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(TOKENS, width), nn.Embedding(LENGTH, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 4, 2 * width, dropout=0, batch_first=True) for _ in range(depth)
        )
        self.head = nn.Linear(width, TOKENS)

    def forward(self, text: torch.Tensor) -> torch.Tensor:
        hidden = self.tokens(text) + self.positions.weight
        mask = nn.Transformer.generate_square_subsequent_mask(LENGTH)
        for layer in self.layers:
            hidden = layer(hidden, mask, is_causal=True)
        return self.head(hidden).log_softmax(-1)


def batch(generator: torch.Generator) -> torch.Tensor:
    first = torch.randint(TOKENS, (BATCH, 1), generator=generator)
    stride = torch.randint(1, 4, (BATCH, 1), generator=generator)
    return (first + stride * torch.arange(LENGTH + 1)) % TOKENS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="ttpoe", help="or gloo")
    parser.add_argument("--fsdp", action="store_true", help="shard the model with FSDP2, in place of DDP")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument("--depth", type=int, default=2)
    options = parser.parse_args()

    dist.init_process_group(options.backend)
    torch.manual_seed(0)
    model = Transformer(options.width, options.depth)
    if options.fsdp:
        for part in (*model.layers, model):
            fully_shard(part)
    else:
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    generator = torch.Generator().manual_seed(dist.get_rank())

    for step in range(1, options.steps + 1):
        text = batch(generator)
        loss = nn.functional.nll_loss(model(text[:, :-1]).transpose(1, 2), text[:, 1:])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        dist.all_reduce(total := loss.detach())
        if dist.get_rank() == 0:
            print(f"step {step}: loss {total.item() / dist.get_world_size():.7f}")
    dist.barrier()  # or Gloo can hang at the end, with a thread that has yet to free the last tensor
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
