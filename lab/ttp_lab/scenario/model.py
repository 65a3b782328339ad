"""One experiment, fully worked out: all that a target needs to run it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ttp_input.errors import InputError
from ttp_input.units import format_size
from ttp_lab.faults import Fault
from ttp_lab.flows import PS_PER_S, Flows
from ttp_lab.jobs.placed import PlacedJob
from ttp_lab.scenario.ideal import Ideal, ideal
from ttp_lab.scenario.ideal.geometry import Geometry
from ttp_lab.scenario.settings import Settings
from ttp_topologies.graph import Topology

if TYPE_CHECKING:
    from ttp_lab.scenario.ideal.jobs import JobIdeal

#: A step with more than these needs `until`. `sim` carries under a million frames a second on most fabrics.
LONG_STEP_FRAMES, LONG_STEP_S = 900_000_000, 3600


@dataclass(frozen=True, slots=True)
class Tenant:
    """Hosts that reach only each other. Hosts in no tenant form one more."""

    name: str
    hosts: tuple[int, ...]
    #: 0 for no limit.
    rate_bps: int = 0


class Transfer(NamedTuple):
    """What one direction of a TTP link carries in one phase. `src` and `dst` are host indexes."""

    src: int
    dst: int
    vc: int
    size_bytes: int


@dataclass(frozen=True, eq=False)
class Scenario(Settings):
    """Made by `ttp_lab.scenario.prepare`, which checks it. Targets may trust it."""

    topology: Topology
    flows: Flows
    name: str = "scenario"
    #: In order of step and time.
    faults: tuple[Fault, ...] = ()
    tenants: tuple[Tenant, ...] = ()
    #: Further keyword arguments of the controller's Options.
    controller: Mapping[str, Any] = field(default_factory=dict)
    #: Cables to record, by index, each with its pcap file.
    captures: tuple[tuple[int, Path], ...] = ()
    #: The arguments of `prepare` that make this scenario again.
    settings: Mapping[str, Any] = field(default_factory=dict)
    #: Those whose ranks follow a graph. `flows.jobs` names them, and the jobs that are only flows.
    jobs: tuple[PlacedJob, ...] = ()
    #: The jobs that are stopped when all others have ended.
    background: tuple[str, ...] = ()
    #: The jobs that have their own value of `declare`.
    declared: Mapping[str, bool] = field(default_factory=dict)
    #: Every size is this many times smaller than the user's.
    shrunk_by: int = 1
    #: The indexes of what `watch` names.
    watched_flows: tuple[int, ...] = ()
    watched_cables: tuple[int, ...] = ()

    @cached_property
    def is_background(self) -> NDArray[np.bool_]:
        """For each flow, like the next."""
        return self._of_jobs(self.background)

    @cached_property
    def is_plain(self) -> NDArray[np.bool_]:
        """It is one message, and no part of a graph."""
        return ~self._of_jobs([job.name for job in self.jobs])

    def _of_jobs(self, names: Collection[str]) -> NDArray[np.bool_]:
        chosen: NDArray[np.bool_] = np.array([job in names for job in self.flows.jobs])[self.flows.job]
        return chosen

    @cached_property
    def ideal(self) -> Ideal:
        """Of the first step."""
        whole = self._ideal_of_all
        return whole._replace(step_s=self.step_ideal_s(0))

    def step_ideal_s(self, step: int) -> float:
        """Only a job's jitter makes steps differ."""
        if not self.jobs and not self.background:
            return self._ideal_of_all.step_s
        ends_s = [each.end_s(step) for each in self.job_ideals if each.name not in self.background]
        return max(self._plain_end_s, *ends_s, 0) - self._first_start_s(~self.is_background)

    def ideal_of(self, flows: Flows) -> Ideal:
        return ideal(
            self.topology,
            flows,
            self.payload_bytes,
            self.counting == "packets",
            self._geometry,
            self._has_acks,
        )

    @cached_property
    def job_ideals(self) -> list[JobIdeal]:
        """In the order of `jobs`."""
        from ttp_lab.scenario.ideal.jobs import JobIdeal

        return [
            JobIdeal(job, self._geometry, self.payload_bytes, self.counting == "packets", self._has_acks)
            for job in self.jobs
        ]

    @property
    def _has_acks(self) -> bool:
        """One for each frame."""
        return self.receiver == "in-order"

    @cached_property
    def _geometry(self) -> Geometry:
        return Geometry(self.topology)

    @cached_property
    def _ideal_of_all(self) -> Ideal:
        return self.ideal_of(self.flows)

    @cached_property
    def _plain_end_s(self) -> float:
        chosen = self.is_plain & ~self.is_background
        return (
            self._first_start_s(chosen) + self.ideal_of(self.flows.only(chosen)).step_s if chosen.any() else 0
        )

    def _first_start_s(self, chosen: NDArray[np.bool_]) -> float:
        flows = self.flows.only(chosen)
        return int(flows.delay_ps[flows.needs == 0].min()) / PS_PER_S

    @cached_property
    def frames(self) -> float:
        """About how many PAYLOADs a whole step sends into the fabric."""
        flows = self.flows
        size_bytes = flows.size_bytes * ~self.topology.share_server(flows.src, flows.dst)
        if self.background:
            left_s = np.maximum(self.ideal.step_s - flows.delay_ps / PS_PER_S, 0)
            most_bytes = np.where(self.is_background, left_s * self.topology.host_rate_bps / 8, np.inf)
            return float(np.minimum(size_bytes, most_bytes).sum()) / self.payload_bytes
        return float(size_bytes.sum(dtype=float)) / self.payload_bytes

    @property
    def expected_step_s(self) -> float:
        """The ideal, unless `until` comes first."""
        return min(self.ideal.step_s, self.until_s or self.ideal.step_s)

    def declarations(self) -> dict[str, list[list[Transfer]]]:
        """The phases of each job, to tell the controller before the first step. Only those to `declare`.

        A graph has a phase for each label. One that uses the same TTP links as an earlier one is left out.
        """
        flows = self.flows
        is_told = self._of_jobs({job for job in flows.jobs if self.declared.get(job, self.declare)})
        if not len(told := np.flatnonzero(is_told & ~self.topology.share_server(flows.src, flows.dst))):
            return {}
        links, phase = flows.links, np.where(self.is_plain, flows.phase, flows.label)
        order = told[np.lexsort((phase[told], flows.job[told]))]
        changes = np.flatnonzero(np.diff(phase[order]) | np.diff(flows.job[order])) + 1
        jobs: dict[str, dict[bytes, list[Transfer]]] = {}
        for members in np.split(order, changes):
            used, inverse = np.unique(links.of_flow[members], return_inverse=True)
            phases = jobs.setdefault(flows.jobs[flows.job[members[0]]], {})
            if used.tobytes() not in phases:
                sizes = np.bincount(inverse, flows.size_bytes[members]).astype(np.int64)
                rows = np.stack([links.src[used], links.dst[used], links.vc[used], sizes], axis=1)
                phases[used.tobytes()] = [Transfer(*row) for row in rows.tolist()]
        return {job: list(phases.values()) for job, phases in jobs.items()}


def check_length(scenario: Scenario) -> None:
    """Ask for a stop time now, rather than leave the user waiting for hours."""
    if scenario.until_s is not None:
        return
    if scenario.frames > LONG_STEP_FRAMES:
        size = format_size(scenario.frames * scenario.payload_bytes)
        cause = f"a step sends {size} in {scenario.frames:,.0f} frames"
    elif scenario.target != "sim" and scenario.ideal.step_s > LONG_STEP_S:
        cause = f"a step takes at least {scenario.ideal.step_s / 3600:.1f} hours on these cables"
    else:
        return
    hint = "say when to stop it with --until TIME, or make it smaller with --shrink N"
    raise InputError(f"{cause}, which could run for hours; {hint}")
