"""What a finished run's reports and faults tell together: its moves, and what held up each job."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from ttp_input.parameters import Spec
from ttp_lab.dashboard.cable_faults import FaultHistory, kind_of
from ttp_lab.dashboard.frames import MOST_EVENTS
from ttp_lab.dashboard.moves import Move, move_between
from ttp_lab.dashboard.recorder import Recorder
from ttp_lab.flows import Floats, Ints
from ttp_lab.observe.blame import blame
from ttp_lab.results.path_records import PathTable, link_codes, links_in
from ttp_lab.results.result import Result

#: By direction, what was wrong with its cable.
Words = dict[int, str]


class Happening(NamedTuple):
    time_s: float
    kind: str
    text: str
    #: Those that a fault changed, or that a move fled.
    cables: Sequence[int] = ()


class History:
    def __init__(self, recorder: Recorder, result: Result) -> None:
        self._result, self._topology, self._flows = result, result.scenario.topology, result.scenario.flows
        self.reports = recorder.reports()
        self._moments, self._routing = recorder.moments(), Spec.of(result.scenario.routing).name
        self._move_between = cache(partial(move_between, routing=self._routing))
        self._faults = FaultHistory(self._topology)
        #: The faults and the controller's decisions.
        self.events: list[Happening] = []
        #: Each time at which cables changed, with their new words, and then the words of all.
        self.changes: list[tuple[float, dict[int, str], dict[int, str]]] = []
        faults = iter(recorder.faults)
        for time_s, kind, text in result.measured.events:
            changed: dict[int, str] = {}
            if kind == "fault" and (fault := next(faults, None)):
                kind, changed = kind_of(fault), self._faults.add(time_s, fault)
            if changed:
                self.changes.append((time_s, changed, dict(self._faults.states)))
            self.events.append(Happening(time_s, kind, text, list(changed)))

    def moves(self) -> tuple[list[Happening], int]:
        """As many as a replay has room for, failovers first, and how many the reports show."""
        reports, directions = self.reports, self.reports["hops"][:, :, 0]
        is_single = reports["lane"] == 0
        follows = (np.diff(reports["link"]) == 0) & is_single[1:] & is_single[:-1]
        rows = np.flatnonzero(follows & (directions[1:] != directions[:-1]).any(axis=1))
        rows = rows[np.argsort(reports["time_s"][rows + 1])]
        moves = map(self._move_between, reports["move"][rows].tolist(), reports["move"][rows + 1].tolist())
        found = [(row, move) for row, move in zip(rows.tolist(), moves, strict=True) if move]
        kept = sorted(found, key=lambda each: not each[1].is_failover)[:MOST_EVENTS]
        return list(self._described(np.array([row for row, _ in kept], np.int64), [m for _, m in kept])), len(
            found
        )

    def _described(self, rows: Ints, moves: Sequence[Move]) -> Iterator[Happening]:
        earlier, later = self.reports[rows], self.reports[rows + 1]
        senders = [node for cable in self._topology.cables for node in (cable.a, cable.b)] if moves else []
        columns = link_names(later["link"]), later["time_s"].tolist(), later["hops"][:, :, 0].tolist()
        for number, (move, link, time_s, path) in enumerate(zip(moves, *columns, strict=True)):
            fled: list[tuple[int, str]] = []
            if move.may_flee:
                old = earlier[number]
                fled = list(self._faults.during(_cables_in(old["hops"]), old["time_s"], time_s).items())[:1]
            named = next(((self._topology.cables[cable].name, word) for cable, word in fled), None)
            text = move.text(link, [senders[direction] for direction in path if direction >= 0], named)
            yield Happening(time_s, "move", text, [cable for cable, _ in fled])

    def blame(self, step: int, flow: int, start_s: float, end_s: float) -> dict[str, Any]:
        """Of the flow that a job's step waited for."""
        flows, measured = self._flows, self._result.measured
        code = link_codes(flows.src[flow], flows.dst[flow], flows.vc[flow])
        own = self.reports[slice(*self._codes.searchsorted([code, code + 1]))]
        until_s = float(np.fmin(measured.end_s[step, flow], end_s))
        own = own[(own["time_s"] >= start_s) & (own["time_s"] <= until_s)]
        chosen_for = "finished last"
        if np.isnan(measured.end_s[step, flow]):
            chosen_for = "had not finished at the stop" if step in measured.stops_s else "never finished"

        def others_on(direction: int) -> list[str]:
            times_s, codes, directions = self._by_time
            during = slice(*times_s.searchsorted([start_s, end_s]))
            crossing = codes[during][np.flatnonzero(directions[during] == direction) // directions.shape[1]]
            return [self._job_of(other) for other in sorted(set(crossing.tolist()) - {code})]

        hops = [[tuple(hop) for hop in path if hop[0] >= 0] for path in own["hops"].tolist()]
        met, unsure = self._faults_met(flow, own, start_s, until_s) if self.changes else ({}, {})
        answer = blame(
            link_names(np.array([code]))[0],
            chosen_for,
            list(zip(own["lane"].tolist(), hops, strict=True)),
            unsure | met,
            self._direction_name,
            others_on,
            [e.text for e in self._troubles if start_s <= e.time_s <= end_s],
            unsure.keys() - met.keys(),
            list(self._readings(own, until_s)),
        )
        return {"job": flows.jobs[flows.job[flow]], **answer, "step": step, "length_s": end_s - start_s}

    def _readings(self, own: PathTable, until_s: float) -> Iterator[list[tuple[int, int, int]]]:
        """A short step has few reports. The samples show its path's queues too, while it can't have moved."""
        if self._routing in ("flowlet", "spray") or own["lane"].any():
            return
        cables, frame_bits = self._topology.cables, self._topology.frame_bits
        never_moves = not (self._result.measured.moves or self.changes)
        for report, following in zip_longest(own, own[1:]):
            path = report["hops"][:, 0].tolist()
            if never_moves or (
                following is not None
                and following["hops"][:, 0].tolist() == path
                and following["move"] == report["move"]
            ):
                times_s = report["time_s"], until_s if following is None else following["time_s"]
                frames_us = {way: 1e6 * frame_bits / cables[way // 2].rate_bps for way in path if way >= 0}
                for moment in self._moments[slice(*self._moment_times_s.searchsorted(times_s))]:
                    queues = ((way, moment.queue_frames.item(way)) for way in frames_us)
                    yield [(way, round(frames * frames_us[way]), frames) for way, frames in queues]

    def _faults_met(self, flow: int, own: PathTable, start_s: float, end_s: float) -> tuple[Words, Words]:
        """Those on cables that the TTP link is known to have been on, and on those it may have left."""
        topology, flows = self._topology, self._flows
        met: Words = {}
        unsure: Words = {}
        for way, hosts in enumerate((flows.src, flows.dst)):
            ports = topology.ports[topology.hosts[hosts[flow]]].values()
            met |= self._faults_on([2 * port.cable + way for port in ports], start_s, end_s)
        for report, following in zip_longest(own, own[1:]):
            path, since_s = report["hops"][:, 0].tolist(), start_s if report["lane"] else report["time_s"]
            if report["lane"] or following is None:
                met |= self._faults_on(path, since_s, end_s)
                continue
            between = self._faults_on(path, since_s, following["time_s"])
            move = self._move_between(int(report["move"]), int(following["move"]))
            if following["hops"][:, 0].tolist() == path or (move and move.may_flee):
                met |= between
            else:
                met |= self._faults_on(path, since_s, since_s)
                # Only a failover leads off a dead cable.
                unsure |= {way: word for way, word in between.items() if word in ("slow", "lossy")}
        return met, unsure

    def _faults_on(self, directions: Sequence[int], from_s: float, to_s: float) -> Words:
        faulty = self._faults.during((direction // 2 for direction in directions), from_s, to_s)
        return {direction: faulty[direction // 2] for direction in directions if direction // 2 in faulty}

    @cached_property
    def _moment_times_s(self) -> Floats:
        return np.array([moment.time_s for moment in self._moments])

    @cached_property
    def _codes(self) -> Ints:
        return np.ascontiguousarray(self.reports["link"])

    @cached_property
    def _by_time(self) -> tuple[Any, Ints, Ints]:
        order = np.argsort(self.reports["time_s"])
        return self.reports["time_s"][order], self._codes[order], self.reports["hops"][order, :, 0]

    @cached_property
    def _troubles(self) -> list[Happening]:
        return [event for event in self.events if event.kind in ("fault", "repair", "drain", "cable")]

    def _job_of(self, code: int) -> str:
        return self._jobs_by_code.get(code, "another")

    @cached_property
    def _jobs_by_code(self) -> dict[int, str]:
        flows = self._flows
        links, jobs = flows.links, np.empty(len(flows.links.src), np.int64)
        jobs[links.of_flow] = flows.job
        codes = link_codes(links.src, links.dst, links.vc)
        is_reported = np.isin(codes, self._codes)
        return dict(
            zip(
                codes[is_reported].tolist(),
                map(flows.jobs.__getitem__, jobs[is_reported].tolist()),
                strict=True,
            )
        )

    def _direction_name(self, direction: int) -> str:
        cable = self._topology.cables[direction // 2]
        ends = [cable.a if cable.a in self._topology.host_index else f"{cable.a}:{cable.a_port}"]
        ends.append(f"{cable.b}:{cable.b_port}")
        return " -> ".join(ends[::-1] if direction % 2 else ends)


def link_names(codes: Ints) -> list[str]:
    return list(map("h{} -> h{} (VC {})".format, *(column.tolist() for column in links_in(codes))))


def _cables_in(hops: Ints) -> list[int]:
    """Between switches: no move gets round a host's own."""
    return [direction // 2 for direction in hops[:, 0].tolist() if direction >= 0][:-1]
