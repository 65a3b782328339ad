"""Making a run cheaper: all sizes and rates are divided by one factor, so times stay as they are.

It is as if each frame stood for that many. What changes is that a frame waits longer at each hop.
"""

import math
from dataclasses import replace

import numpy as np

from ttp_input.errors import InputError
from ttp_input.units import format_rate
from ttp_lab.flows import Merge
from ttp_lab.scenario.model import Scenario
from ttp_lab.scenario.workloads.stage import HARDWARE_BPS

#: `auto` brings a step with jobs down to this many frames. It takes up to 4 times as many to keep the error.
USUAL_FRAMES, MOST_FRAMES = 10_000_000, 40_000_000
#: Of a job's longest chain in an empty fabric. In a congested one, its time has moved by ten times as much.
USUAL_ERROR = 0.0025
#: On a live target, `auto` leaves this many frames as they are.
LIVE_FRAMES = 100_000
_LEAST_RATE_BPS = 1_000_000


def fitted(scenario: Scenario, asked_rate_bps: int) -> Scenario:
    """As its setting `shrink` says. `asked_rate_bps` is the hosts' rate before a live target slowed it."""
    if (factor := scenario.shrink) is None:
        if not scenario.jobs:
            return scenario
        if scenario.target == "sim":
            return _within_budget(scenario)
        is_small = scenario.frames <= LIVE_FRAMES
        factor = 1 if is_small else round(asked_rate_bps / scenario.topology.host_rate_bps)
    if factor > _most_factor(scenario):
        raise InputError(f"shrink: these cables can be slowed by at most {_most_factor(scenario):,.0f} times")
    return _noted(_shrunk(scenario, factor), scenario) if factor > 1 else scenario


def _has_slow_cables(scenario: Scenario) -> bool:
    """They are a live target's, or a simulation of one, and are taken as they are."""
    return max(cable.rate_bps for cable in scenario.topology.cables) < HARDWARE_BPS


def _most_factor(scenario: Scenario) -> float:
    slowest_bps = min(cable.rate_bps for cable in scenario.topology.cables)
    return math.inf if _has_slow_cables(scenario) else max(slowest_bps // _LEAST_RATE_BPS, 1)


def _within_budget(scenario: Scenario) -> Scenario:
    frames, factor = scenario.frames * scenario.expected_step_s / scenario.ideal.step_s, 1
    while frames / factor > USUAL_FRAMES and 2 * factor <= _most_factor(scenario) < math.inf:
        factor *= 2
    while factor > 1:
        smaller = _shrunk(scenario, factor)
        if abs(_error(smaller, scenario)) <= USUAL_ERROR or 2 * frames / factor > MOST_FRAMES:
            return _noted(smaller, scenario)
        factor //= 2
    return scenario


def _error(smaller: Scenario, whole: Scenario) -> float:
    pairs = zip(smaller.job_ideals, whole.job_ideals, strict=True)
    errors = [own.bounds_s(0, 0)[0] / full.bounds_s(0, 0)[0] - 1 for own, full in pairs]
    return max(errors or [smaller.ideal.step_s / whole.ideal.step_s - 1], key=abs)


def _shrunk(scenario: Scenario, factor: int) -> Scenario:
    flows, topology = scenario.flows, scenario.topology
    jobs = tuple(replace(job, shrink=factor) for job in scenario.jobs)
    size_bytes = np.maximum((flows.size_bytes + factor // 2) // factor, 1)
    for job in jobs:
        size_bytes[job.flow_range] = job.flows().size_bytes
    if not _has_slow_cables(scenario):
        topology = topology.slowed(factor, keeps_buffers="ecn_frames" in scenario.controller)
    flows = replace(flows, size_bytes=size_bytes, merge=np.full_like(flows.merge, Merge.DISCARD))
    return replace(scenario, topology=topology, flows=flows, jobs=jobs, shrunk_by=factor)


def _noted(smaller: Scenario, whole: Scenario) -> Scenario:
    if smaller.topology is whole.topology:
        note = f"shrunk {smaller.shrunk_by:,} times: every size is divided by that, but no cable is slowed"
    else:
        error = _error(smaller, whole)
        doubt = ", and under congestion it may be several times that" * (abs(error) > USUAL_ERROR)
        note = (
            f"shrunk {smaller.shrunk_by:,} times: every size and rate is divided by that, so hosts have "
            f"{format_rate(smaller.topology.host_rate_bps)}, and times need no scaling. In an empty fabric "
            f"the error is {error:+.2%}{doubt}. `--shrink 1` runs it at full size"
        )
    return replace(smaller, flows=replace(smaller.flows, notes=(*smaller.flows.notes, note)))
