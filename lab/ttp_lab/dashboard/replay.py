"""A finished run as the page's data."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from ttp_controller.config import End
from ttp_controller.telemetry.reports import LinkKey
from ttp_lab.dashboard.cable_faults import cable_states, faults_at
from ttp_lab.dashboard.frames import MOST_EVENTS, MOST_GROUPS, CableRow, Frame, LinkRow, path_rows
from ttp_lab.dashboard.recorder import Moment, Recorder
from ttp_lab.observe.blame import blame
from ttp_lab.results.measurements import Event, PathRecord
from ttp_lab.results.result import Result
from ttp_lab.results.tables import json_value
from ttp_topologies.graph import host_mac, host_name
from ttpoe.latency import Tally

MOST_BLAMED_JOBS = 16


class Replay:
    def __init__(self, recorder: Recorder, result: Result) -> None:
        self._recorder, self._result, self._moments = recorder, result, recorder.moments()
        self._topology, self._flows = result.scenario.topology, result.scenario.flows
        steps = self._moments[-1].step + 1 if self._moments else 0
        measured, last_s = result.measured, self._moments[-1].time_s if self._moments else 0.0
        # A step's first flow may be delayed, and after an error its last may never end.
        delay_s = self._flows.delay_ps[self._flows.needs == 0].min() / 1e12
        stop_s = np.array([measured.stops_s.get(step, last_s) for step in range(steps)])
        start_s, end_s = np.fmin.reduce(measured.start_s[:steps], axis=1), measured.end_s[:steps].max(axis=1)
        self._start_s = np.where(np.isnan(start_s), stop_s, start_s - delay_s)
        self._length_s = np.where(np.isnan(end_s), stop_s, end_s) - self._start_s
        self._states = cache(partial(cable_states, topology=self._topology))
        _, first_flows = np.unique(self._flows.links.of_flow, return_index=True)
        self._first_flows = first_flows[recorder.links]

    def to_json(self, title: str) -> dict[str, Any]:
        scenario, topology, labels = self._result.scenario, self._topology, self._flows.labels
        return {
            "title": title,
            "about": f"{scenario.name} on {topology.name}, {scenario.target}, cc {scenario.cc}",
            "seed": scenario.seed,
            "hosts": topology.hosts,
            "switches": topology.switches,
            "cables": [
                CableRow(c.a, c.a_port, c.b, c.b_port, c.rate_bps, c.buffer_frames) for c in topology.cables
            ],
            "host_rate_bps": topology.host_rate_bps,
            "groups": labels if len(labels) <= MOST_GROUPS else [*labels[: MOST_GROUPS - 1], "all others"],
            "links": list(self._links()),
            "all_links": len(self._flows.links.src),
            "steps_s": self._length_s.tolist(),
            "frames": [frame.to_json() for frame in self._frames()],
            "events": self._events(),
            "blame": list(self._blame()),
            "summary": json_value(self._result.summary()),
            "scores": {
                label: json_value(score._asdict())
                for label, score in list(self._result.labels().items())[:MOST_GROUPS]
            },
        }

    def _links(self) -> Iterator[LinkRow]:
        flows = self._flows
        for flow in self._first_flows.tolist():
            group, job = int(self._recorder.group_of_flow[flow]), flows.jobs[flows.job[flow]]
            yield LinkRow(
                host_name(flows.src[flow]), host_name(flows.dst[flow]), int(flows.vc[flow]), group, job
            )

    def _frames(self) -> Iterator[Frame]:
        topology = self._topology
        rates_bps = np.repeat([cable.rate_bps for cable in topology.cables], 2)
        number_of = {key: number for number, key in enumerate(self._recorder.keys)}
        direction_of = {
            (switch, number): 2 * port.cable + port.end
            for switch in topology.switches
            for number, port in topology.ports[switch].items()
        }
        busy_before_s = np.concatenate([[0], np.cumsum(self._length_s)]).tolist()
        earlier_busy_s, earlier = 0.0, self._recorder.start
        for moment in self._moments:
            time_s = float(min(moment.time_s - self._start_s[moment.step], self._length_s[moment.step]))
            span_s = busy_before_s[moment.step] + time_s - earlier_busy_s
            if span_s <= 0:
                continue
            to_bps = 8 / span_s
            numbered = ((number_of[each.link], each) for each in moment.path_records.values())
            paths, lanes = path_rows(numbered, direction_of)
            yield Frame(
                step=moment.step,
                time_s=time_s,
                span_s=span_s,
                load=(moment.sent_bytes - earlier.sent_bytes) * to_bps / rates_bps,
                queue_frames=moment.queue_frames,
                dropped_frames=np.maximum(moment.dropped_frames - earlier.dropped_frames, 0),
                link_load=(moment.link_bytes - earlier.link_bytes) * to_bps / topology.host_rate_bps,
                goodput_bps=((moment.group_bytes - earlier.group_bytes) * to_bps).round().tolist(),
                p99_s=[
                    Tally.of(counts).percentile_s(99) for counts in moment.round_trips - earlier.round_trips
                ],
                paths=paths,
                lanes=lanes,
                states=self._states(moment.faults),
            )
            earlier_busy_s, earlier = earlier_busy_s + span_s, moment

    def _events(self) -> list[dict[str, Any]]:
        """When there are too many, moves are the first to go."""
        events = [*self._result.measured.events, *self._recorder.moves] if self._moments else []
        kept = sorted(sorted(events, key=lambda event: event.kind == "move")[:MOST_EVENTS])
        steps = np.searchsorted(self._start_s[1:], [event.time_s for event in kept], "right").tolist()
        return [
            {
                "step": step,
                "time_s": max(0.0, time_s - float(self._start_s[step])),
                "kind": kind,
                "text": text,
            }
            for step, (time_s, kind, text) in zip(steps, kept, strict=True)
        ]

    def _blame(self) -> Iterator[dict[str, Any]]:
        """For each job, in each step that has moments of its own."""
        flows, measured, moments = self._flows, self._result.measured, self._moments
        is_followed = np.isin(flows.links.of_flow, self._recorder.links)
        jobs = range(min(len(flows.jobs), MOST_BLAMED_JOBS))
        members = [np.flatnonzero(is_followed & (flows.job == job)) for job in jobs]
        bounds = [n for n in range(len(moments)) if n == 0 or moments[n - 1].step != moments[n].step]
        for first, after in pairwise([*bounds, len(moments)]):
            step = moments[first].step
            start_s, end_s = self._start_s[step], self._start_s[step] + self._length_s[step]
            troubles = [e.text for e in self._troubles if start_s <= e.time_s <= end_s]
            path_records = _path_records(moments[first:after])
            states = {
                cable: state
                for moment in moments[first:after]
                for cable, state in self._states(moment.faults).items()
            }
            fault_at = faults_at(states, self._topology)
            for own in filter(len, members):
                flow = own[measured.end_s[step, own].argmax()]  # one that never ended comes first
                last = LinkKey(
                    host_mac(int(flows.src[flow])), host_mac(int(flows.dst[flow])), int(flows.vc[flow])
                )
                answer = blame(
                    last, path_records, self._job_of.__getitem__, self._cable_name, troubles, fault_at
                )
                yield answer | {
                    "job": flows.jobs[flows.job[flow]],
                    "step": step,
                    "length_s": float(end_s - start_s),
                }

    @cached_property
    def _troubles(self) -> list[Event]:
        return [event for event in self._result.measured.events if event.kind in ("fault", "cable")]

    @cached_property
    def _job_of(self) -> dict[LinkKey, str]:
        jobs = self._flows.job[self._first_flows].tolist()
        return {key: self._flows.jobs[job] for key, job in zip(self._recorder.keys, jobs, strict=True)}

    def _cable_name(self, end: End) -> str:
        port = self._topology.ports[end[0]][end[1]]
        is_host = port.peer in self._topology.host_index
        return f"{end[0]}:{end[1]} -> {port.peer}{'' if is_host else f':{port.peer_port}'}"


def _path_records(moments: Sequence[Moment]) -> list[PathRecord]:
    return [path_record for moment in moments for path_record in moment.path_records.values()]
