"""One experiment, fully worked out: all that a target needs to run it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ttp_input.errors import InputError
from ttp_input.units import format_size
from ttp_lab.faults import Fault
from ttp_lab.flows import Flows
from ttp_lab.scenario import ideal
from ttp_lab.scenario.settings import Settings
from ttp_topologies.graph import Topology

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

    @cached_property
    def ideal(self) -> ideal.Ideal:
        return ideal.ideal(self.topology, self.flows, self.payload_bytes, self.counting == "packets")

    @property
    def expected_step_s(self) -> float:
        """The ideal, unless `until` comes first."""
        return min(self.ideal.step_s, self.until_s or self.ideal.step_s)

    def declarations(self) -> dict[str, list[list[Transfer]]]:
        """The phases of each job, to tell the controller before the first step. Empty unless `declare`.

        A phase that uses the same TTP links as an earlier one is left out.
        """
        if not self.declare:
            return {}
        flows, links = self.flows, self.flows.links
        order = np.lexsort((flows.phase, flows.job))
        changes = np.flatnonzero(np.diff(flows.phase[order]) | np.diff(flows.job[order])) + 1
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
    size_bytes = scenario.flows.size_bytes.sum(dtype=float)
    if scenario.until_s is not None:
        return
    if size_bytes / scenario.payload_bytes > LONG_STEP_FRAMES:
        cause = f"a step sends {format_size(size_bytes)} in {size_bytes / scenario.payload_bytes:,.0f} frames"
    elif scenario.target != "sim" and scenario.ideal.step_s > LONG_STEP_S:
        cause = f"a step takes at least {scenario.ideal.step_s / 3600:.1f} hours on these cables"
    else:
        return
    raise InputError(f"{cause}, which could run for hours; say when to stop it with --until TIME")
