"""What every rank would otherwise spend seconds on."""

import gc
import os

os.environ["OMP_NUM_THREADS"] = "1"

from ttpoe.torch.preload import preload

preload()
gc.freeze()
