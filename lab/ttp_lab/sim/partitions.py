"""Which of the engine's threads runs each node."""

import multiprocessing
import os

import numpy as np

from ttp_input.errors import InputError
from ttp_lab.cores import usable_cores
from ttp_lab.flows import Ints

MOST_THREADS = 64
#: With fewer hosts each, threads would wait for one another more than they work.
_HOSTS_A_THREAD = 32
_MOST_BY_DEFAULT = 16


def thread_count(hosts: int) -> int:
    """A worker of a sweep, or of any other pool of processes, shares the cores already and takes one."""
    if asked := os.environ.get("TTPFABRIC_THREADS"):
        if not (asked.isdecimal() and 1 <= int(asked) <= MOST_THREADS):
            raise InputError(f"TTPFABRIC_THREADS is a number from 1 to {MOST_THREADS}, not {asked!r}")
        return int(asked)
    if multiprocessing.parent_process():
        return 1
    return max(min(int(usable_cores()), hosts // _HOSTS_A_THREAD, _MOST_BY_DEFAULT), 1)


def partition(cables: Ints, hosts: int, nodes: int, count: int) -> Ints:
    """Each node's partition. `cables` has pairs of nodes, of which the hosts come first.

    Leaves are shared out in order, with their hosts. Each further switch joins the ones below it, so a
    fat-tree's pods stay whole and few frames cross between threads.
    """
    near, far = np.concatenate([cables, cables[:, ::-1]]).T
    first_leaf = np.full(nodes, nodes - 1)
    np.minimum.at(first_leaf, near, far)
    leaves, sizes = np.unique(first_leaf[:hosts], return_counts=True)
    found = np.full(nodes, -1)
    found[leaves] = (np.cumsum(sizes) - sizes) * count // hosts
    found[:hosts] = found[first_leaf[:hosts]]
    while (onward := (found[near] >= 0) & (found[far] < 0)).any():
        low, high = np.full(nodes, count), np.full(nodes, -1)
        np.minimum.at(low, far[onward], found[near[onward]])
        np.maximum.at(high, far[onward], found[near[onward]])
        tier = np.flatnonzero(high >= 0)
        found[tier] = low[tier] + np.arange(len(tier)) % (high[tier] - low[tier] + 1)
    return found.clip(0)
