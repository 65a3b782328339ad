"""How much of this machine's processor is ours."""

import contextlib
import os
import sys
from pathlib import Path


def usable_cores(quota_file: Path = Path("/sys/fs/cgroup/cpu.max")) -> float:
    """The cores that we may run on, or the container's quota if that is less."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
        quota_us, period_us = quota_file.read_text().split()
        return min(cores, int(quota_us) / int(period_us))
    return cores
