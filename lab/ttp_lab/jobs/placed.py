"""A job on a fabric's hosts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ttp_input.errors import InputError
from ttp_lab.flows import MAX_TIME_S, PS_PER_S, Flows, Ints
from ttp_lab.jobs.graph import ENDED, NONE
from ttp_lab.jobs.program import Program
from ttp_lab.jobs.state import State, Turns
from ttpoe.wire import DATA_VC

if TYPE_CHECKING:
    from ttp_lab.jobs.dry_run import Fabric, Outcome

#: Over all iterations and steps of a run. Each is remembered in 40 bytes.
MAX_TURNS = 64_000_000
MAX_JOBS = 4096
_MOST_NAMED = 4


@dataclass(frozen=True, eq=False)
class PlacedJob:
    """Each iteration begins when all the job's ranks have ended the one before. Other jobs don't wait."""

    name: str
    program: Program
    #: Each rank's.
    hosts: Ints
    iterations: int = 1
    start_ps: int = 0
    vc: int = DATA_VC
    #: The standard deviation of each compute time, as a share of it.
    jitter: float = 0.0
    #: Each rank's compute takes this many times as long.
    slowdown: tuple[float, ...] = ()
    seed: int = 0
    #: Each message has this many times fewer bytes.
    shrink: int = 1
    #: Where its flows begin among the scenario's.
    first_flow: int = 0

    @property
    def flow_range(self) -> slice:
        return slice(self.first_flow, self.first_flow + len(self.program.flow_keys))

    @property
    def messages(self) -> int:
        """In an iteration."""
        return int(self.program.sent.sum())

    def durations_ps(self, step: int, iteration: int) -> Ints:
        graph = self.program.graph
        factor = np.array(self.slowdown)[graph.rank] if self.slowdown else 1.0
        if self.jitter:
            sigma = np.sqrt(np.log1p(self.jitter**2))
            rng = np.random.default_rng([self.seed, step, iteration])
            factor = factor * rng.lognormal(-(sigma**2) / 2, sigma, len(graph))
        return np.rint(graph.duration_ps * factor).astype(np.int64)

    def draw(self, step: int, iteration: int) -> tuple[int, int]:
        """The same for iterations whose durations are."""
        return (step, iteration) if self.jitter else (0, 0)

    def reset(self, state: State, step: int) -> None:
        state.reset([self.durations_ps(step, iteration) for iteration in range(self.iterations)])

    def dry_run(self, draw: tuple[int, int], fabric: Fabric | None = None) -> Outcome:
        """Without a fabric, communication takes no time."""
        from ttp_lab.jobs import dry_run  # commands that only read results need no compiled code

        state = State(self.program, self.shrink)
        # With streams, a message that comes sooner can make the job end later, so a bound must do without.
        state.reset([self.durations_ps(*draw)], ignores_streams=fabric is not None)
        return dry_run.dry_run(
            state, self.messages, fabric or dry_run.Fabric.free(len(self.program.flow_keys))
        )

    def compute_s(self, step: int, iteration: int) -> float:
        """What the iteration would take if communication took no time."""
        if (draw := self.draw(step, iteration)) not in self._compute_s:
            self._compute_s[draw] = int(self.dry_run(draw).turns["end_ps"].max()) / PS_PER_S
        return self._compute_s[draw]

    @cached_property
    def _compute_s(self) -> dict[tuple[int, int], float]:
        return {}

    def flows(self) -> Flows:
        """With all their bytes of a step. It refuses a job that could never end."""
        program = self.program
        if program.graph.duration_ps.sum(dtype=float) / program.graph.ranks > MAX_TIME_S * PS_PER_S:
            raise InputError("each rank's compute takes over a day")
        outcome = self.dry_run((0, 0))
        if (outcome.turns["end_ps"] < 0).any():
            raise _deadlock(program, outcome.turns)
        self._compute_s[0, 0] = int(outcome.turns["end_ps"].max()) / PS_PER_S
        src, dst, size_bytes = self.hosts[program.flow_src], self.hosts[program.flow_dst], outcome.flow_bytes
        flows = Flows.of(
            src, dst, size_bytes * self.iterations, job=self.name, vc=self.vc, delay_ps=self.start_ps
        )
        return replace(flows, label=program.flow_label, labels=program.labels, notes=program.graph.notes)


def _deadlock(program: Program, turns: Turns) -> InputError:
    """Follow what waits for what from any operation that never ended, until one comes up again."""
    graph = program.graph
    has_happened = np.column_stack([turns["start_ps"], turns["end_ps"]]).ravel() >= 0
    unmet = ~has_happened[graph.wait_event]
    awaited = np.full(len(graph), NONE)
    awaited[graph.wait_op[unmet]] = graph.wait_event[unmet] // 2
    op, seen = int(has_happened[ENDED::2].argmin()), dict[int, int]()
    while op not in seen:
        seen[op] = len(seen)
        if awaited[op] == NONE:
            partners = program.partners(op)
            op = int(partners[turns["start_ps"][partners].argmin()])
        else:
            op = int(awaited[op])
    cycle = list(seen)[seen[op] + 1 :]
    named = [graph.where(each) for each in cycle[:_MOST_NAMED]]
    named += [f"{len(cycle) - _MOST_NAMED:,} more"] * (len(cycle) > _MOST_NAMED)
    through = f", through {'; '.join(named)}" * bool(named)
    return graph.error(op, f"it can never end, because it waits for itself in a cycle{through}")
