"""The jobs that have declared their traffic."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple


class Transfer(NamedTuple):
    """What one direction of a TTP link will carry in one phase of a job. Hosts are MAC addresses."""

    src: int
    dst: int
    vc: int
    size_bytes: int


class Job(NamedTuple):
    rank: int
    """Jobs are placed in the order in which they were declared."""
    name: str
    phases: list[list[Transfer]]


class Jobs:
    def __init__(self) -> None:
        self._by_name: dict[str, Job] = {}
        self.hosts: set[int] = set()
        self._revision = 0

    @property
    def revision(self) -> int:
        """It rises with each change, to the jobs or to their hosts."""
        return self._revision

    def __iter__(self) -> Iterator[Job]:
        return iter(sorted(self._by_name.values(), key=lambda job: (job.rank, job.name)))

    def declare(self, name: str, phases: Sequence[Sequence[Transfer]]) -> None:
        """No phases withdraws the job."""
        self._by_name.pop(name, None)
        if phases:
            rank = 1 + max((job.rank for job in self._by_name.values()), default=0)
            self._by_name[name] = Job(rank, name, [list(phase) for phase in phases])
        self.hosts = _hosts_of(self._by_name.values())
        self._revision += 1

    def follow_hosts(self, macs: set[int]) -> bool:
        """These addresses have come, gone or moved. Returns whether any is a job's."""
        concerned = not self.hosts.isdisjoint(macs)
        self._revision += concerned
        return concerned

    def merge(self, part: Job) -> None:
        """Add some of a job's transfers."""
        phases = self._by_name.setdefault(part.name, part._replace(phases=[])).phases
        phases += [[] for _ in part.phases[len(phases) :]]
        for phase, transfers in zip(phases, part.phases, strict=False):
            phase += transfers
        self.hosts |= _hosts_of([part])
        self._revision += 1


def _hosts_of(jobs: Iterable[Job]) -> set[int]:
    return {mac for job in jobs for phase in job.phases for each in phase for mac in (each.src, each.dst)}
