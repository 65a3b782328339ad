"""How much processor a fabric takes, and whether that, not its cables, set the pace."""

import contextlib
import os
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

# A thread or a machine that is this busy falls behind whenever work bunches up.
FULL = 0.85
# A run is spoilt when the processor was full for more than this share of it.
SPOILT_SHARE = 0.2
# Or when a host's cable stood idle for this share of it, because its sender had no core.
LATE_SHARE = 0.03
IDLE_COLUMN, IO_WAIT_COLUMN = 4, 5  # of /proc/stat


@dataclass(frozen=True)
class ThreadTime:
    ran_s: float = 0.0
    waited_s: float = 0.0  # ready to run, but without a core


@dataclass(frozen=True)
class Reading:
    at_s: float
    #: Summed over the cores that we may use.
    idle_s: float
    threads: dict[int, ThreadTime]


@dataclass(frozen=True)
class Use:
    """What the threads did between two readings."""

    wall_s: float
    idle_s: float
    threads: list[ThreadTime]

    @property
    def ran_s(self) -> float:
        return sum(thread.ran_s for thread in self.threads)

    def least_wall_s(self, cores: float) -> float:
        """The time that the same work takes on an otherwise idle machine."""
        return max([self.ran_s / cores, *(thread.ran_s for thread in self.threads)])

    def full(self, cores: float) -> bool:
        """The fabric filled its cores, or a thread had no rest, or its threads queued behind others."""
        busiest_s = max((thread.ran_s + thread.waited_s for thread in self.threads), default=0.0)
        waited_s = sum(thread.waited_s for thread in self.threads)
        # Paced hosts send together, so BMv2's threads queue for a moment even on an idle machine.
        crowded = self.idle_s < (1 - FULL) * cores * self.wall_s and waited_s > 2 * cores * self.wall_s
        return crowded or max(self.ran_s / cores, busiest_s) > FULL * self.wall_s


@dataclass(frozen=True)
class Verdict:
    processor_limited: bool
    #: Of the run's time.
    processor_full_share: float
    hosts_late_share: float
    cores_used: float


def read(pids: Iterable[int]) -> Reading:
    threads = {}
    for pid in pids:
        for task in Path(f"/proc/{pid}/task").glob("*"):
            with contextlib.suppress(OSError):  # the thread has just ended
                ran_ns, waited_ns, _ = (task / "schedstat").read_text().split()
                threads[int(task.name)] = ThreadTime(int(ran_ns) / 1e9, int(waited_ns) / 1e9)
    return Reading(time.monotonic(), _idle_s(), threads)


def _idle_s() -> float:
    ours = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    rows = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
    ticks = sum(int(row[IDLE_COLUMN]) + int(row[IO_WAIT_COLUMN]) for row in rows if row[0] in ours)
    return ticks / os.sysconf("SC_CLK_TCK")


def between(first: Reading, last: Reading) -> Use:
    pairs = [(first.threads.get(thread, ThreadTime()), after) for thread, after in last.threads.items()]
    spent = [ThreadTime(new.ran_s - old.ran_s, new.waited_s - old.waited_s) for old, new in pairs]
    return Use(last.at_s - first.at_s, last.idle_s - first.idle_s, spent)


def judge(uses: list[Use], hosts_late_s: float, cores: float) -> Verdict:
    wall_s = sum(use.wall_s for use in uses)
    full_share = sum(use.wall_s for use in uses if use.full(cores)) / wall_s
    late_share = hosts_late_s / wall_s
    limited = full_share > SPOILT_SHARE or late_share > LATE_SHARE
    return Verdict(limited, full_share, late_share, sum(use.ran_s for use in uses) / wall_s)
