"""For a process that forks ranks, so that each need not spend seconds on the same imports."""

import importlib
import os

import numpy as np
import torch

from ttp_native import cache
from ttpoe.live.driver import compile_all


def preload() -> None:
    """It starts no thread."""
    importlib.import_module("torch._dynamo")  # any optimizer does
    with cache.taking_turns("endpoint"):
        compile_all()
    # Or all forks would draw the same numbers, where processes of their own would not.
    os.register_at_fork(after_in_child=np.random.seed)
    os.register_at_fork(after_in_child=torch.default_generator.seed)
