"""All of a scenario's workloads, side by side in one step."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ttp_input.errors import InputError
from ttp_input.table import Table
from ttp_lab.flows import PS_PER_S, Flows, Merge
from ttp_lab.jobs.placed import MAX_JOBS, MAX_TURNS, PlacedJob
from ttp_lab.scenario.model import Scenario
from ttp_lab.scenario.workloads.catalog import Workload
from ttp_lab.scenario.workloads.listed import listed_flows
from ttp_lab.scenario.workloads.placement import free_hosts
from ttp_lab.scenario.workloads.stage import Stage


def with_traffic(idle: Scenario, file: Table, workloads: Sequence[Workload]) -> Scenario:
    """The background comes last, since it lasts as long as the rest."""
    traffic = _Traffic(idle, workloads)
    for number, workload in enumerate(workloads):
        if not workload.values.get("background"):
            traffic.add(number, workload)
    if tables := file.tables("flows"):
        traffic.add_listed(tables)
    if not traffic.parts:
        cause = (
            "all workloads are in the background"
            if workloads
            else "the scenario has no [[workloads]] and no [[flows]]"
        )
        raise file.error(cause)
    with file.blamed():
        if beside := [
            (n, workload) for n, workload in enumerate(workloads) if workload.values.get("background")
        ]:
            foreground_ps = round(traffic.scenario().ideal.step_s * PS_PER_S)
            for number, workload in beside:
                traffic.add(number, workload, foreground_ps)
        return traffic.scenario()


class _Traffic:
    def __init__(self, idle: Scenario, workloads: Sequence[Workload]) -> None:
        self._idle, self._topology = idle, idle.topology
        self.parts: list[Flows] = []
        self._jobs: list[PlacedJob] = []
        self._names: set[str] = set()
        self._background: list[str] = []
        self._declared: dict[str, bool] = {}
        named = (each.hosts(idle.topology) for each in workloads if each.is_job)
        #: A job that names no hosts gets none of these.
        self._taken = {host for hosts in named if hosts is not None for host in hosts.tolist()}

    def add(self, number: int, workload: Workload, foreground_ps: int | None = None) -> None:
        if (hosts := workload.hosts(self._topology)) is None:
            hosts = free_hosts(self._topology, self._taken if workload.is_job else set())
        rng = np.random.default_rng([self._idle.seed, number])
        stage = Stage(self._topology, hosts, rng, bool(self._idle.until_s or foreground_ps), foreground_ps)
        part = self._job(number, workload, stage) if workload.is_job else self._flows(number, workload, stage)
        if foreground_ps and (self._names - set(self._background)) & set(part.jobs):
            raise workload.table.error("a job can't be only partly in the background", "job")
        self._background += part.jobs if foreground_ps else ()
        if "declare" in workload.values:
            self._declared |= dict.fromkeys(part.jobs, workload.values["declare"])
        self.parts.append(part)
        self._names.update(part.jobs)

    def add_listed(self, tables: Sequence[Table]) -> None:
        self.parts.append(part := listed_flows(tables, self._topology))
        self._check_apart(part, tables[0])
        self._names.update(part.jobs)

    def scenario(self) -> Scenario:
        turns = self._idle.steps * sum(job.iterations * len(job.program.graph) for job in self._jobs)
        if turns > MAX_TURNS:
            raise InputError(f"that makes {turns:,} operations in all iterations; the limit is {MAX_TURNS:,}")
        flows, jobs, background = Flows.joined(self.parts), tuple(self._jobs), tuple(self._background)
        return replace(self._idle, flows=flows, jobs=jobs, background=background, declared=self._declared)

    def _unused(self, name: str, number: int) -> str:
        return f"{name}-{number + 1}" if name in self._names else name

    def _job(self, number: int, workload: Workload, stage: Stage) -> Flows:
        name = workload.values.get("job", self._unused(workload.kind, number))
        if len(self._jobs) == MAX_JOBS:
            raise workload.table.error(f"a scenario can have {MAX_JOBS:,} jobs with a graph")
        if name in self._names:
            raise workload.table.error(f"another job is named {name!r}", "job")
        job = replace(workload.job(stage, name), first_flow=sum(map(len, self.parts)))
        self._jobs.append(job)
        self._taken.update(job.hosts.tolist())
        with workload.table.blamed():
            return workload.labelled(job.flows())

    def _flows(self, number: int, workload: Workload, stage: Stage) -> Flows:
        part = workload.flows(stage)
        if "job" not in workload.values:
            return replace(part, jobs=tuple(self._unused(job, number) for job in part.jobs))
        # Collectives that shared a job would add into each other's arrays.
        if self._names & set(part.jobs) and (part.merge != Merge.DISCARD).any():
            raise workload.table.error("a collective needs a job of its own", "job")
        self._check_apart(part, workload.table)
        return part

    def _check_apart(self, part: Flows, table: Table) -> None:
        for job in self._jobs:
            if job.name in part.jobs:
                raise table.error(f"flows can't join the job {job.name!r}, whose ranks follow a graph", "job")
