"""A finished run as the page's data."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

import numpy as np

from ttp_input.parameters import Spec
from ttp_lab.dashboard.frames import MOST_EVENTS, MOST_GROUPS, CableRow, Frame, packed, percents
from ttp_lab.dashboard.history import History
from ttp_lab.dashboard.recorder import Recorder
from ttp_lab.dashboard.timelines import timelines
from ttp_lab.flows import Floats, Ints
from ttp_lab.results.path_records import link_codes
from ttp_lab.results.result import Result
from ttp_lab.results.tables import json_value
from ttpoe.latency import Tally

MOST_BLAMED_JOBS = 16
#: Of all steps together. Those that ended last are kept.
MOST_FLOWS = 20_000


class Replay:
    def __init__(self, recorder: Recorder, result: Result) -> None:
        self._recorder, self._result, self._moments = recorder, result, recorder.moments()
        self._topology, self._flows = result.scenario.topology, result.scenario.flows
        self._history = History(recorder, result)
        steps = self._moments[-1].step + 1 if self._moments else 0
        measured, last_s = result.measured, self._moments[-1].time_s if self._moments else 0.0
        is_background = result.scenario.is_background
        # A step's first flow may be delayed, and after an error its last may never end.
        delay_s = self._flows.delay_ps[(self._flows.needs == 0) & ~is_background].min() / 1e12
        stop_s = np.array([measured.stops_s.get(step, last_s) for step in range(steps)])
        start_s, end_s = (times_s[:steps] for times_s in result.spans_s)
        self._start_s = np.where(np.isnan(start_s), stop_s, start_s - delay_s)
        self._length_s = np.where(np.isnan(end_s), stop_s, end_s) - self._start_s

        #: The steps that have moments. For each, its flows by how late they ended, and then the background.
        self._steps = np.array(list(dict.fromkeys(moment.step for moment in self._moments)), np.int64)
        ended_s, is_started = measured.end_s[self._steps], ~np.isnan(measured.start_s[self._steps])
        # One that never started was only waiting for one that never ended.
        never_s = np.where(is_started, np.inf, np.finfo(np.float64).max)
        lateness = np.where(np.isnan(ended_s), never_s, ended_s)
        self._latest_first = np.lexsort((-lateness, np.broadcast_to(is_background, lateness.shape)))
        self._listed = self._latest_first[:, : MOST_FLOWS // max(len(self._steps), 1)]
        #: Indexes in `flows.links`: those with rates, and then the others of the listed flows.
        self._links = np.append(
            recorder.links, np.setdiff1d(self._flows.links.of_flow[self._listed], recorder.links)
        )
        self._number_of_link = np.full(len(self._flows.links.src), -1)
        self._number_of_link[self._links] = np.arange(len(self._links))

    def to_json(self, title: str) -> dict[str, Any]:
        scenario, topology, labels = self._result.scenario, self._topology, self._flows.labels
        shrunk = f", sizes and rates divided by {scenario.shrunk_by:,}" if scenario.shrunk_by > 1 else ""
        cc = scenario.cc_in_use
        return {
            "title": title,
            "about": f"{scenario.name} on {topology.name}, {scenario.target}, cc {cc}{shrunk}",
            "seed": scenario.seed,
            "routing": Spec.of(scenario.routing).name,
            "hosts": topology.hosts,
            "servers": topology.servers,
            "switches": topology.switches,
            "cables": [
                CableRow(c.a, c.a_port, c.b, c.b_port, c.rate_bps, c.buffer_frames) for c in topology.cables
            ],
            "host_rate_bps": topology.host_rate_bps,
            "groups": labels if len(labels) <= MOST_GROUPS else [*labels[: MOST_GROUPS - 1], "all others"],
            "links": self._link_rows(),
            "all_links": len(self._flows.links.src),
            "steps_s": self._length_s.tolist(),
            "stopped_steps": list(filter(self._result.was_stopped, range(len(self._length_s)))),
            "places_drops": scenario.target == "sim",
            "frames": list(self._frames()),
            **self._reports(),
            **self._flow_table(),
            **self._events(),
            "timelines": list(timelines(self._result, self._start_s, self._length_s)),
            "blame": list(self._blame()),
            "summary": json_value(self._result.summary()),
            "scores": {
                label: json_value(score._asdict())
                for label, score in list(self._result.labels().items())[:MOST_GROUPS]
            },
        }

    def _in_steps(self, times_s: Any) -> tuple[Ints, Floats]:
        """The step that each time falls in or follows, and the time since its start."""
        steps = np.searchsorted(self._start_s[1:], times_s, "right")
        return steps, np.maximum(times_s - np.append(self._start_s, 0)[steps], 0)

    def _link_rows(self) -> list[tuple[str, str, int, int, str]]:
        """Each has the label and the job of its first flow."""
        flows, hosts = self._flows, self._topology.hosts
        first = np.empty(len(flows.links.src), np.int64)
        first[flows.links.of_flow[::-1]] = np.arange(len(flows))[::-1]
        columns = flows.src, flows.dst, flows.vc, self._recorder.group_of_flow, flows.job
        src, dst, vc, group, job = (column[first[self._links]].tolist() for column in columns)
        names = map(hosts.__getitem__, src), map(hosts.__getitem__, dst)
        return list(zip(*names, vc, group, map(flows.jobs.__getitem__, job), strict=True))

    def _frames(self) -> Iterator[dict[str, Any]]:
        topology, changes = self._topology, self._history.changes
        rates_bps = np.repeat([cable.rate_bps for cable in topology.cables], 2)
        starts_s, lengths_s = self._start_s.tolist(), self._length_s.tolist()
        # Of moments that come after a step's end, the last has the final counts.
        by_time = {(m.step, min(m.time_s - starts_s[m.step], lengths_s[m.step])): m for m in self._moments}
        busy_before_s = np.concatenate([[0], np.cumsum(self._length_s)]).tolist()
        earlier_busy_s, earlier = 0.0, self._recorder.start
        for (step, time_s), moment in by_time.items():
            span_s = busy_before_s[step] + time_s - earlier_busy_s
            if span_s <= 0:
                continue
            to_bps, changed = 8 / span_s, bisect_right(changes, moment.time_s, key=lambda change: change[0])
            frame = Frame(
                step=step,
                time_s=time_s,
                span_s=span_s,
                load=(moment.sent_bytes - earlier.sent_bytes) * to_bps / rates_bps,
                queue_frames=moment.queue_frames,
                dropped_frames=moment.dropped_frames - earlier.dropped_frames,
                discarded_frames=moment.discarded_frames - earlier.discarded_frames,
                link_load=(moment.link_bytes - earlier.link_bytes) * (to_bps / topology.host_rate_bps),
                goodput_bps=((moment.group_bytes - earlier.group_bytes) * to_bps).round().tolist(),
                p99_s=[
                    Tally.of(counts).percentile_s(99) for counts in moment.round_trips - earlier.round_trips
                ],
                states=changes[changed - 1][2] if changed else {},
            )
            more = {}
            if moment.paused_s is not None:
                before_s = 0 if earlier.paused_s is None else earlier.paused_s
                more["paused"] = percents((moment.paused_s - before_s) / span_s)
            yield frame.to_json() | more
            earlier_busy_s, earlier = earlier_busy_s + span_s, moment

    def _reports(self) -> dict[str, Any]:
        links, reports = self._flows.links, self._history.reports
        codes = link_codes(links.src, links.dst, links.vc)
        indexes = np.minimum(codes.searchsorted(reports["link"]), len(codes) - 1)
        numbers = np.where(codes[indexes] == reports["link"], self._number_of_link[indexes], -1)
        reports, numbers = reports.compress(numbers >= 0), numbers[numbers >= 0]
        steps, times_s = self._in_steps(reports["time_s"])
        hop_count = int((reports["hops"][:, :, 0] >= 0).any(axis=0).sum())
        hops = reports["hops"][:, :hop_count].reshape(len(reports), 3 * hop_count)
        return {
            "reports": packed(np.column_stack([numbers, reports["lane"], steps, hops])),
            "report_times_s": packed(times_s),
        }

    def _flow_table(self) -> dict[str, Any]:
        flows, measured = self._flows, self._result.measured
        steps, listed = np.repeat(self._steps, self._listed.shape[1]), self._listed.ravel()
        links, labels = self._number_of_link[flows.links.of_flow[listed]], flows.label[listed]
        figures = [
            flows.size_bytes[listed],
            measured.start_s[steps, listed] - self._start_s[steps],
            measured.end_s[steps, listed] - self._start_s[steps],
            self._result.slowdown[steps, listed],
        ]
        named, labels = np.unique(labels, return_inverse=True)
        return {
            "all_flows": len(flows),
            "flow_labels": [flows.labels[label] for label in named.tolist()],
            "flows": packed(np.column_stack([steps, links, labels])),
            "flow_figures": packed(np.column_stack(figures)),
        }

    def _events(self) -> dict[str, Any]:
        """When there are too many, faults are the last to go, and moves for other reasons the first."""
        history = self._history
        moves, move_count = history.moves()
        events = [*history.events, *moves] if self._moments else []
        events.sort(key=lambda e: (e.kind not in ("fault", "repair"), e.kind == "move" and not e.cables))
        kept = sorted(events[:MOST_EVENTS], key=lambda event: event.time_s)
        places = (each.tolist() for each in self._in_steps(np.array([event.time_s for event in kept])))
        changes = (
            each.tolist() for each in self._in_steps(np.array([change[0] for change in history.changes]))
        )
        return {
            "events": [
                {
                    "step": step,
                    "time_s": time_s,
                    "kind": event.kind,
                    "text": event.text,
                    "cables": event.cables,
                }
                for step, time_s, event in zip(*places, kept, strict=True)
            ],
            "all_events": len(history.events) + move_count,
            "changes": list(zip(*changes, (change[1] for change in history.changes), strict=True)),
        }

    def _blame(self) -> Iterator[dict[str, Any]]:
        """For each job, in each step that has moments of its own. The job that ended last comes first."""
        for step, latest_first in zip(self._steps.tolist(), self._latest_first, strict=True):
            start_s = float(self._start_s[step])
            _, firsts = np.unique(self._flows.job[latest_first], return_index=True)
            for flow in latest_first[np.sort(firsts)[:MOST_BLAMED_JOBS]].tolist():
                yield self._history.blame(step, flow, start_s, start_s + float(self._length_s[step]))
