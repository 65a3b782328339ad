"""Driving a job's ranks on a live target. Compute is a wait, and each message is real bytes."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ttp_lab.flows import PS_PER_S
from ttp_lab.jobs import ranks
from ttp_lab.jobs.placed import PlacedJob
from ttp_lab.jobs.records import MESSAGE, NOTHING, TIMER, job_at, op_at, rank_at
from ttp_lab.jobs.state import State
from ttp_native.jit import entry_point

_NO_EVENT, _BEGIN, _COMPUTED, _RECEIVED, _ACKED = range(5)


class Message(NamedTuple):
    flow: int
    size_bytes: int
    on_received: Callable[[], None]
    on_acked: Callable[[], None]


@entry_point
def _tell(job: int, event: int, subject: int, round_number: int, flow: int, now_ps: int) -> int:
    """`subject` is an operation, or for _BEGIN a rank's number. Gives the rank."""
    if event == _BEGIN:
        ranks.begin(rank_at(job_at(job).ranks, subject))
    if event <= _BEGIN:
        return subject
    op = op_at(subject)
    if event == _COMPUTED:
        ranks.end(op, now_ps)
    elif event == _RECEIVED:
        ranks.on_received(op, round_number, flow)
    else:
        ranks.on_acked(op, flow)
    return rank_at(op.rank).number


@entry_point
def _take(job: int, number: int, now_ps: int) -> tuple[int, int, int, int, int, int, int]:
    rank = rank_at(job_at(job).ranks, number)
    wish = ranks.take(rank, now_ps)
    return wish, rank.op, rank.due_ps, rank.peer_op, rank.round, rank.flow, rank.size_bytes


class RunningJob:
    """One step of a job. Its clock starts with the step: picoseconds since a machine's boot may overflow."""

    def __init__(self, job: PlacedJob, step: int, carry: Callable[[Message], None]) -> None:
        self.job, self._carry = job, carry
        self.state = State(job.program, job.shrink)
        job.reset(self.state, step)
        self._unfinished, self._iterations = 0, 0
        self._tasks, self._began_s = asyncio.TaskGroup(), 0.0
        # Loading compiled code takes too long for the middle of a run. No rank has anything to do yet.
        _take(self.state.address, 0, 0)
        _tell(self.state.address, _NO_EVENT, 0, 0, 0, 0)

    def start(self, tasks: asyncio.TaskGroup, began_s: float) -> None:
        self._tasks, self._began_s = tasks, began_s
        tasks.create_task(self._begin(self.job.start_ps / PS_PER_S))

    async def _begin(self, delay_s: float) -> None:
        await asyncio.sleep(delay_s)
        self._unfinished, self._iterations = len(self.job.hosts), self._iterations + 1
        now_ps = self._now_ps()
        for rank in range(len(self.job.hosts)):
            self._happened(_BEGIN, rank, now_ps=now_ps)

    async def _compute(self, op: int, due_ps: int) -> None:
        await asyncio.sleep((due_ps - self._now_ps()) / PS_PER_S)
        self._happened(_COMPUTED, op, now_ps=due_ps)  # or the lateness of many short waits would add up

    def _happened(
        self, event: int, subject: int, round_number: int = 0, flow: int = 0, now_ps: int = 0
    ) -> None:
        address, now_ps = self.state.address, now_ps or self._now_ps()
        rank = _tell(address, event, subject, round_number, flow, now_ps)
        while (wanted := _take(address, rank, now_ps))[0] != NOTHING:
            wish, op, due_ps, peer_op, round_number, flow, size_bytes = wanted
            if wish == TIMER:
                self._tasks.create_task(self._compute(op, due_ps))
            elif wish == MESSAGE:
                on_received = partial(self._happened, _RECEIVED, peer_op, round_number, flow)
                on_acked = partial(self._happened, _ACKED, op, 0, flow)
                self._carry(Message(self.job.first_flow + flow, size_bytes, on_received, on_acked))
            else:
                self._unfinished -= 1
                if not self._unfinished and self._iterations < self.job.iterations:
                    self._tasks.create_task(self._begin(0))

    def _now_ps(self) -> int:
        return round((time.monotonic() - self._began_s) * PS_PER_S)
