import contextlib
import itertools
import os
from datetime import timedelta

from torch import distributed as dist

_stores = itertools.count()


@contextlib.contextmanager
def world(backend="ttpoe", timeout_s=60):
    """Gives the rank, and the number of ranks."""
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    store = dist.FileStore(f"{os.environ['FOLDER']}/store{next(_stores)}")
    dist.init_process_group(
        backend, store=store, rank=rank, world_size=size, timeout=timedelta(seconds=timeout_s)
    )
    try:
        yield rank, size
    finally:
        dist.destroy_process_group()
