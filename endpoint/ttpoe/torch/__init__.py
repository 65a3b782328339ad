"""Importing this registers `ttpoe` as a back end of torch.distributed. See docs/reference/pytorch.md."""

from torch.distributed import Backend

from ttpoe.torch.group import NAME, Group

Backend.register_backend(NAME, Group, extended_api=True, devices=["cpu"])
