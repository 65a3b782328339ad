"""The memory in which a job's ranks run."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ttp_lab.flows import Ints, waiters_of
from ttp_lab.jobs.graph import NONE
from ttp_lab.jobs.program import Program
from ttp_lab.jobs.records import Job, Op, Plan, Rank, Stream, Turn
from ttp_native.memory import address_of, allocate

#: Shaped (iterations, operations), of Turn.
Turns = NDArray[Any]


class State:
    """Keep it for as long as compiled code uses `address`. Call `reset` before each run."""

    def __init__(self, program: Program, shrink: int) -> None:
        graph = self._graph = program.graph
        self._kept: list[Any] = [program]
        self.ops, self.ranks, self._job = allocate(Op, len(graph)), allocate(Rank, graph.ranks), allocate(Job)
        self.address = address_of(self._job)
        self.turns: Turns = np.empty((0, len(graph)), Turn)
        self._lay_out_ops(program)
        self._lay_out_exchanges(program)
        self._lay_out_ranks(program)
        first_waiter, waiters = waiters_of(graph.wait_op, graph.wait_event, len(graph))
        values = {
            "ops": address_of(self.ops),
            "op_count": len(graph),
            "ranks": address_of(self.ranks),
            "rank_count": graph.ranks,
            "first_waiter": self._at(first_waiter),
            "waiters": self._at(waiters),
            "flow_keys": self._at(program.flow_keys),
            "shrink": shrink,
        }
        for name, value in values.items():
            self._job[name] = value

    def reset(self, durations_ps: Sequence[Ints], ignores_streams: bool = False) -> None:
        """With each iteration's durations. `turns` is a new array."""
        self.turns = np.empty((len(durations_ps), len(self.ops)), Turn)
        self.turns.view(np.int64)[:] = -1
        for turns, durations in zip(self.turns, durations_ps, strict=True):
            turns["duration_ps"] = durations
        self._job["turns"], self._job["iterations"] = address_of(self.turns), len(self.turns)
        self._job["ignores_streams"] = ignores_streams
        if (self.ranks["left"] > 0).any():
            for name in ("met_needs", "round", "sent", "unacked", "has_begun", "is_queued"):
                self.ops[name] = 0
            self._arrived[:], self._streams[:] = 0, np.zeros((), Stream)
        self.ranks["ready"]["first"], self.ranks["iteration"], self.ranks["left"] = 0, 0, -1

    @property
    def has_ended(self) -> bool:
        return bool(((self.ranks["iteration"] == len(self.turns)) & (self.ranks["left"] < 0)).all())

    def _at(self, array: NDArray[Any], indexes: Any = 0) -> Any:
        self._kept.append(array := np.ascontiguousarray(array))
        return address_of(array) + indexes * array.itemsize

    def _lay_out_ops(self, program: Program) -> None:
        graph, ops = self._graph, self.ops
        ops["index"], ops["rank"] = np.arange(len(graph)), self._at(self.ranks, graph.rank)
        ops["all_needs"] = np.bincount(graph.wait_op, minlength=len(graph))
        streamed = np.flatnonzero(graph.stream != NONE)
        distinct, stream = np.unique(
            graph.stream[streamed] * graph.ranks + graph.rank[streamed], return_inverse=True
        )
        self._streams = np.zeros(len(distinct), Stream)
        ops["stream"][streamed] = self._at(self._streams, stream)

    def _lay_out_exchanges(self, program: Program) -> None:
        graph, ops, talks = self._graph, self.ops, program.plan != NONE
        rows = [
            (each.parts, each.rounds, self._at(each.cells), self._at(each.sends)) for each in program.plans
        ]
        plans = np.array(rows, Plan.dtype)
        rounds = plans["rounds"][program.plan] * talks
        self._arrived = np.zeros(rounds.sum(), np.uint16)
        ops["arrived"] = self._at(self._arrived, np.cumsum(rounds) - rounds)
        ops["plan"] = self._at(plans, program.plan) * talks
        ops["members"] = self._at(program.members, program.first_member)
        ops["edges"] = self._at(graph.edges, graph.first_edge) * (graph.first_edge != NONE)
        ops["member"], ops["label"], ops["size_bytes"] = program.member, program.label, graph.size_bytes

    def _lay_out_ranks(self, program: Program) -> None:
        graph, ranks = self._graph, self.ranks
        ranks["job"], ranks["number"] = self.address, np.arange(graph.ranks)
        ranks["op_count"] = np.bincount(graph.rank, minlength=graph.ranks)
        roots = np.flatnonzero(self.ops["all_needs"] == 0)
        counts = ranks["root_count"] = np.bincount(graph.rank[roots], minlength=graph.ranks)
        ranks["roots"] = self._at(
            roots[np.argsort(graph.rank[roots], kind="stable")], np.cumsum(counts) - counts
        )
        counts = ranks["flow_count"] = np.bincount(program.flow_src, minlength=graph.ranks)
        ranks["first_flow"] = np.cumsum(counts) - counts
