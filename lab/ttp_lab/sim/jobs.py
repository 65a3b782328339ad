"""Jobs laid out for the engine."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ttp_lab.flows import Ints
from ttp_lab.jobs.placed import PlacedJob
from ttp_lab.jobs.state import State, Turns
from ttp_lab.sim.core.records import BEGIN, Placement, Seat, notice
from ttp_lab.sim.network import Network
from ttp_lab.sim.worlds import addresses
from ttp_native.memory import address_of, allocate


class Jobs:
    """A rank's pool has room for all its messages of an iteration. Only those in flight cost memory."""

    def __init__(self, network: Network, jobs: Sequence[PlacedJob], flow_count: int) -> None:
        self._jobs, self._states = jobs, [State(job.program, job.shrink) for job in jobs]
        none = np.empty(0, np.int64)
        #: Of all jobs' ranks, like the next two.
        self.hosts = np.concatenate([none, *(job.hosts for job in jobs)])
        self.start_ps = np.repeat([job.start_ps for job in jobs], [len(job.hosts) for job in jobs])
        begins = (notice(BEGIN, number, np.arange(len(job.hosts))) for number, job in enumerate(jobs))
        self.begin_codes = np.concatenate([none, *begins])
        pools = np.concatenate([none, *(job.program.sent for job in jobs)])
        self._pool_firsts = flow_count + np.cumsum(pools) - pools
        self.record_count = flow_count + int(pools.sum())

        self._seats, self._placements = allocate(Seat, len(self.hosts)), allocate(Placement, len(jobs))
        self._seats["node"] = addresses(network.nodes, self.hosts)
        self._placements["job"] = [state.address for state in self._states]
        self._placements["first_flow"] = [job.first_flow for job in jobs]
        self._placements["seats"] = addresses(
            self._seats, np.cumsum([0, *(len(job.hosts) for job in jobs)])[:-1]
        )
        network.world["placements"] = address_of(self._placements)

    def notices(self, host_count: int) -> Ints:
        """The most that each host's heap may hold for its ranks."""
        counts = np.zeros(host_count, np.int64)
        for job, state in zip(self._jobs, self._states, strict=True):
            counts[job.hosts] += 1 + state.ranks["op_count"] + job.program.sent + job.program.received
            counts[job.hosts[0]] += len(job.hosts)
        return counts

    def reset(self, step: int) -> None:
        for job, state in zip(self._jobs, self._states, strict=True):
            job.reset(state, step)
        self._seats["spare"], self._seats["fresh"], self._placements["finished"] = 0, self._pool_firsts, 0

    def messages(self, records: NDArray[Any]) -> NDArray[Any]:
        """A copy of the pools' records that this step has used."""
        counts = np.maximum(self._seats["fresh"] - self._pool_firsts, 0)
        firsts = np.repeat(self._pool_firsts - np.cumsum(counts) + counts, counts)
        used: NDArray[Any] = records[firsts + np.arange(counts.sum())]
        return used

    @property
    def turns(self) -> list[Turns]:
        return [state.turns for state in self._states]

    def have_ended(self, but: Sequence[str]) -> bool:
        pairs = zip(self._jobs, self._states, strict=True)
        return all(state.has_ended for job, state in pairs if job.name not in but)
