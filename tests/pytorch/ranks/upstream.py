"""PyTorch's own `distributed_test`. Its ranks stay for all tests, and make a new world for each."""

import itertools
import os
import time
import unittest
from datetime import timedelta
from pathlib import Path

from torch import distributed as dist
from torch.testing._internal.common_distributed import TEST_SKIPS, DistTestCases
from torch.testing._internal.common_utils import set_rng_seed

from tests.pytorch.worlds import outcome

_SKIPS = {skip.exit_code for skip in TEST_SKIPS.values()}
_PATIENCE_S = 60


def run_all(only=None):
    """Gives each test's outcome: None if it passed, "skipped", or what it raised.

    The suite is loaded as for Gloo, which opens it wider than any other name does, and then runs on ttpoe.
    """
    folder = os.environ["FOLDER"]
    os.environ.update(BACKEND="gloo", TEMP_DIR=folder, INIT_METHOD=f"file://{folder}/inner")
    for feature in ("ddp", "subgroup", "plugin"):
        DistTestCases.backend_feature[feature].add("ttpoe")
    from torch.testing._internal.distributed import distributed_test as suite

    Path(folder, "test_dir").mkdir(exist_ok=True)

    class Case(suite.TestDistBackend, suite.DistributedTest._DistTestBase):
        pass

    names = only or unittest.defaultTestLoader.getTestCaseNames(Case)
    return {name: outcome(_run, suite, Case, name) for name in names}


def _run(suite, kind, name):
    if getattr(getattr(kind, name), "__unittest_skip__", False):
        return "skipped"
    case, size = kind(name), int(os.environ["WORLD_SIZE"])
    case.rank, case.file_name = int(os.environ["RANK"]), f"{os.environ['FOLDER']}/{name}"
    store, turns = dist.FileStore(f"{case.file_name}.barrier"), itertools.count()

    def barrier(wait_for=size, timeout=None, key=None):
        """The suite's own sleeps 0.1 s at a time."""
        key, deadline_s = key or str(next(turns)), time.monotonic() + _PATIENCE_S
        store.add(key, 1)
        while store.add(key, 0) < wait_for:
            assert time.monotonic() < deadline_s, "the other ranks did not reach the barrier"
            time.sleep(0.002)

    suite.Barrier.sync = barrier
    timeout = timedelta(seconds=suite.CUSTOM_PG_TIMEOUT.get(name, suite.default_pg_timeout))
    barrier(key="start")
    dist.init_process_group("ttpoe", case.init_method, timeout, size, case.rank)
    # These build a model only for back ends that they know by name.
    suite.BACKEND = "gloo" if name.startswith("test_accumulate_gradients") else "ttpoe"
    set_rng_seed()
    try:
        getattr(case, name)()
        barrier(key="end")
    except unittest.SkipTest:
        return "skipped"
    except SystemExit as end:
        assert end.code in _SKIPS
        return "skipped"
    finally:
        store.add("end", size)  # if this rank has failed, the others need not wait for it
        if dist.is_initialized():
            dist.destroy_process_group()
    return None
