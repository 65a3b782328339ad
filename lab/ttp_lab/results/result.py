"""A run's measurements, scored: the JSON of `run --json`, and tables that pandas reads."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import ttp_p4
from ttp_controller.config import ROUTINGS, is_adaptive
from ttp_lab.flows import Floats, Ints
from ttp_lab.results import jobs
from ttp_lab.results.jobs import Iteration
from ttp_lab.results.measurements import Measurements
from ttp_lab.results.tables import Columns, json_value, records
from ttp_lab.scenario.endpoint_config import lanes_offered
from ttp_lab.scenario.model import Scenario

_version = cache(version)


class Step(NamedTuple):
    #: None if a flow did not finish.
    completion_s: float | None
    ideal_s: float

    @property
    def over_ideal(self) -> float | None:
        return None if self.completion_s is None else self.completion_s / self.ideal_s


class LabelScore(NamedTuple):
    """How the flows of one label did in one step. A figure is None if a flow did not finish.

    In a step that `until` stopped, goodputs count what each flow that had started had delivered by then.
    """

    flows: int
    #: The mean over flows of payload bits over the time from its start to its end.
    goodput_bps: float | None
    #: All their payload bits over the time from the first start to the last end.
    total_goodput_bps: float | None
    #: A flow's slowdown is its time over what it would take with the fabric to itself.
    mean_slowdown: float | None
    p99_slowdown: float | None
    #: Jain's index of the flows' goodputs: 1 if all are equal.
    fairness: float | None
    longest_stall_s: float | None
    #: Of PAYLOAD frames.
    p99_round_trip_s: float | None


def _figure(value: float | np.floating[Any]) -> float | None:
    return float(value) if np.isfinite(value) else None


@dataclass(frozen=True, eq=False)
class Result:
    scenario: Scenario
    measured: Measurements

    @cached_property
    def steps(self) -> list[Step]:
        spans = enumerate(zip(*self.spans_s, strict=True))
        return [
            Step(_figure(last - first), self.scenario.step_ideal_s(step)) for step, (first, last) in spans
        ]

    @cached_property
    def spans_s(self) -> tuple[Floats, Floats]:
        """When each step's work began, and when it ended or else NaN. The background is no part of it."""
        scenario, measured = self.scenario, self.measured
        counts = ~scenario.is_background
        first_s = np.fmin.reduce(measured.start_s, axis=1, where=counts, initial=np.nan)
        last_s = measured.end_s.max(axis=1, where=counts, initial=-np.inf)
        for step, every in enumerate(measured.turns):
            for job, turns in zip(scenario.jobs, every, strict=True):
                if job.name not in scenario.background:
                    starts_s, ends_s = jobs.times_s(turns[[0, -1]], measured.turns_origins_ps[step])
                    first_s[step] = np.fmin.reduce(starts_s[0], initial=first_s[step])
                    last_s[step] = ends_s[-1].max(initial=last_s[step])
        return first_s, last_s

    @cached_property
    def jobs(self) -> dict[str, list[Iteration]]:
        """Each job's iterations, through all steps. The background is left out."""
        return jobs.iterations(self.scenario, self.measured)

    def timeline(self, job: str, iteration: int = -1) -> Columns:
        """A row for each operation of each rank, in one of the iterations of a job that follows a graph."""
        return jobs.timeline(self.scenario, self.measured, job, iteration)

    def job_list(self) -> list[dict[str, Any]]:
        ranks = {job.name: len(job.hosts) for job in self.scenario.jobs}
        return [
            {"job": job, "ranks": ranks.get(job), "iterations": [each.to_json() for each in iterations]}
            for job, iterations in self.jobs.items()
        ]

    def job_table(self) -> list[dict[str, Any]]:
        """A row for each iteration of each job."""
        return [
            {"job": job, "iteration": number, **each.figures()}
            for job, iterations in self.jobs.items()
            for number, each in enumerate(iterations)
        ]

    @cached_property
    def flow_time_s(self) -> Floats:
        """How long each flow had bytes under way. Shaped (steps, flows)."""
        measured = self.measured
        return np.where(
            np.isnan(measured.busy_s + measured.end_s), measured.end_s - measured.start_s, measured.busy_s
        )

    @cached_property
    def slowdown(self) -> Floats:
        """Shaped (steps, flows)."""
        return self.flow_time_s / self.scenario.ideal.alone_s

    @cached_property
    def errors(self) -> list[str]:
        """Why the run failed. Empty if every byte of every flow arrived, or `until` stopped it first."""
        is_whole = self.measured.delivered_bytes == self.scenario.flows.size_bytes
        is_short = ~is_whole | np.isnan(self.measured.end_s)
        short = int(np.delete(is_short, list(self.measured.stops_s), axis=0).sum())
        return [
            *self.measured.errors,
            *([f"a capture is not whole: {failure}"] if (failure := self.measured.capture_failure) else []),
            *[f"{short:,} of {is_whole.size:,} flows did not finish"] * (short > 0),
        ]

    @property
    def notes(self) -> list[str]:
        scenario = self.scenario
        return [*scenario.topology.notes, *scenario.flows.notes, *_lane_notes(scenario), *self.measured.notes]

    def labels(self, step: int = -1) -> dict[str, LabelScore]:
        """The scores of each label in one step, by default the last."""
        return {label: self._score(step, label, members) for label, members in self._members.items()}

    @cached_property
    def _members(self) -> dict[str, Ints]:
        flows = self.scenario.flows
        ends = np.cumsum(np.bincount(flows.label, minlength=len(flows.labels)))
        return dict(
            zip(flows.labels, np.split(np.argsort(flows.label, kind="stable"), ends[:-1]), strict=True)
        )

    def _score(self, step: int, label: str, chosen: Ints) -> LabelScore:
        measured = self.measured
        step %= len(self.steps)
        start_s, end_s = measured.start_s[step, chosen], measured.end_s[step, chosen]
        bits, slowdown = 8 * measured.delivered_bytes[step, chosen], self.slowdown[step, chosen]
        busy_s = np.broadcast_to(measured.busy_s, measured.end_s.shape)[step, chosen]
        if step in measured.stops_s and (began := start_s < measured.stops_s[step]).any():
            start_s, end_s, bits = start_s[began], np.fmin(end_s[began], measured.stops_s[step]), bits[began]
            busy_s = busy_s[began]
        goodput_bps = bits / np.fmin(end_s - start_s, busy_s, where=~np.isnan(end_s), out=end_s.copy())
        round_trips = measured.round_trips[step].get(label) if step < len(measured.round_trips) else None
        return LabelScore(
            flows=len(chosen),
            goodput_bps=_figure(goodput_bps.mean()),
            total_goodput_bps=_figure(bits.sum() / (end_s.max() - start_s.min())),
            mean_slowdown=_figure(slowdown.mean()),
            p99_slowdown=_figure(np.percentile(slowdown, 99)),
            fairness=_figure(goodput_bps.mean() ** 2 / ((goodput_bps**2).mean() or np.nan)),
            longest_stall_s=_figure(measured.longest_stall_s[step, chosen].max()),
            p99_round_trip_s=round_trips.percentile_s(99) if round_trips else None,
        )

    def flow_table(self) -> Columns:
        """A row for each flow of each step."""
        flows, measured, steps = self.scenario.flows, self.measured, len(self.steps)
        hosts = np.array(self.scenario.topology.hosts, dtype=object)
        return {
            "step": np.repeat(np.arange(steps), len(flows)),
            "src": np.tile(hosts[flows.src], steps),
            "dst": np.tile(hosts[flows.dst], steps),
            "label": np.tile(np.array(flows.labels, dtype=object)[flows.label], steps),
            "job": np.tile(np.array(flows.jobs, dtype=object)[flows.job], steps),
            "vc": np.tile(flows.vc, steps),
            "bytes": np.tile(flows.size_bytes, steps),
            "delivered_bytes": measured.delivered_bytes.ravel(),
            "start_s": measured.start_s.ravel(),
            "end_s": measured.end_s.ravel(),
            "longest_stall_s": measured.longest_stall_s.ravel(),
            "slowdown": self.slowdown.ravel(),
            "name": np.tile(np.array(flows.names or [""] * len(flows), dtype=object), steps),
        }

    def was_stopped(self, step: int) -> bool:
        """By `until`. It is no stop of the step if only the background was left."""
        return step in self.measured.stops_s and self.steps[step].completion_s is None

    def step_table(self) -> list[dict[str, Any]]:
        return [
            {"step": number, **step._asdict(), "over_ideal": step.over_ideal}
            | ({"stopped": self.was_stopped(number)} if self.scenario.until_s else {})
            for number, step in enumerate(self.steps)
        ]

    def label_table(self) -> list[dict[str, Any]]:
        """A row for each label in each step."""
        return [
            {"step": step, "label": label, **score._asdict()}
            for step in range(len(self.steps))
            for label, score in self.labels(step).items()
        ]

    def flow_series(self) -> Columns:
        """A row for each sample of each flow that `watch` names."""
        return self.measured.flow_series

    def cable_series(self) -> Columns:
        """Likewise for each direction of its cables."""
        return self.measured.cable_series

    def event_table(self) -> list[dict[str, Any]]:
        """The controller's decisions and the faults."""
        return [event._asdict() for event in self.measured.events]

    def summary(self) -> dict[str, Any]:
        """One row for the run. Times are the last step's, and counts are the whole run's."""
        return {
            "completion_s": self.steps[-1].completion_s,
            "ideal_s": self.steps[-1].ideal_s,
            "over_ideal": self.steps[-1].over_ideal,
            "first_completion_s": self.steps[0].completion_s,
            **(jobs.mean_of_jobs(self.jobs) if self.scenario.jobs else {}),
            "p99_slowdown": _figure(np.percentile(self.slowdown[-1, ~self.scenario.is_background], 99)),
            "longest_stall_s": _figure(self.measured.longest_stall_s.max()),
            **(
                {"delivered_bytes": int(self.measured.delivered_bytes[-1].sum())}
                if self.scenario.until_s
                else {}
            ),
            **asdict(self.measured.frames),
            "moves": self.measured.moves,
            "lanes_used": self.measured.lanes.used,
            "lanes_given_up": self.measured.lanes.given_up,
            **(asdict(self.measured.link_layer) if self.measured.link_layer else {}),
            "error": "; ".join(self.errors),
        }

    def provenance(self) -> Mapping[str, Any]:
        """What repeats this result: `ttp_lab.api.run(**settings)` on this version and P4 program."""
        return provenance(self.scenario)

    def to_json(self) -> dict[str, Any]:
        whole = self.contents()
        return whole | {"flows": records(whole["flows"])}

    def contents(self) -> dict[str, Any]:
        """The JSON with its flows still in columns, for `tables.json_line` to write."""
        scenario, measured = self.scenario, self.measured
        return {
            "workload": scenario.name,
            "topology": scenario.topology.name,
            "target": scenario.target,
            "routing": scenario.routing,
            "cc": scenario.cc_in_use,
            "seed": scenario.seed,
            "steps": self.step_table(),
            "jobs": self.job_list(),
            "shrink": scenario.shrunk_by,
            "labels": self.label_table(),
            "flows": self.flow_table(),
            "frames": json_value(asdict(measured.frames)),
            "moves": int(measured.moves),
            "lanes": json_value(asdict(measured.lanes)),
            **({"link_layer": asdict(measured.link_layer)} if measured.link_layer else {}),
            "wall_s": {"setup": measured.setup_wall_s, "run": measured.run_wall_s},
            "host_rate_bps": scenario.topology.host_rate_bps,
            "errors": self.errors,
            "notes": self.notes,
            "details": json_value(measured.details),
            **self.provenance(),
        }


def _lane_notes(scenario: Scenario) -> list[str]:
    idle = {
        "--declare": scenario.declare or any(scenario.declared.values()),
        "the policy file": scenario.routing not in ROUTINGS,
    }
    return [
        f"{name} has nothing to place, since lanes take all their paths in turn; add --lanes 1 to use it"
        for name, is_given in idle.items()
        if is_given and is_adaptive(scenario.routing) and lanes_offered(scenario) != 1
    ]


def provenance(scenario: Scenario) -> dict[str, Any]:
    program = ttp_p4.load(Path(scenario.program) if scenario.program else None)
    return {
        "version": _version("ttpfabric"),
        "p4_hash": program.digest,
        "settings": json_value({**scenario.settings, "seed": scenario.seed}),
    }
