"""Flows laid out for the engine, one step at a time."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ttp_lab.flows import Flows, Ints
from ttp_lab.jobs.placed import PlacedJob
from ttp_lab.sim.core import engine
from ttp_lab.sim.core.records import Flow, Start
from ttp_lab.sim.jobs import Jobs
from ttp_lab.sim.network import Network
from ttp_lab.sim.worlds import addresses
from ttp_lab.steps import StepOutcome
from ttp_native.memory import address_of, allocate
from ttpoe.core.records import Failure
from ttpoe.latency import BUCKETS, Tally
from ttpoe.nic import Sending

_UNSTARTED = -1
_MOST_NAMED = 3


class Traffic:
    """A network carries the traffic that was made for it last."""

    def __init__(self, network: Network, flows: Flows, jobs: Sequence[PlacedJob] = ()) -> None:
        self._network, self.flows, topology = network, flows, network.topology
        self._jobs, self._is_plain = Jobs(network, jobs, len(flows)), np.ones(len(flows), bool)
        self._steps = itertools.count()
        for job in jobs:
            self._is_plain[job.flow_range] = False
        shape = len(network.worlds.records), len(flows.labels), BUCKETS  # each thread counts by itself
        self._latencies = allocate(np.int64, math.prod(shape)).reshape(shape)
        self._all_records = allocate(Flow, self._jobs.record_count)
        self._records = records = self._all_records[: len(flows)]
        records["is_inside"] = topology.share_server(flows.src, flows.dst)
        network.world["scale_up_byte_ps"] = 8e12 / topology.scale_up.rate_bps
        network.world["scale_up_trip_ps"] = topology.scale_up_trip_ps
        records["source"] = addresses(network.ends, network.first_end[flows.src] + 1)
        records["destination"] = addresses(network.ends, network.first_end[flows.dst] + 1)
        records["message"]["tag"] = records["message"]["note"] = np.arange(len(flows))
        records["size_bytes"], records["vc"] = flows.size_bytes, flows.vc
        records["delay_ps"] = flows.delay_ps
        rows = network.nodes["partition"][flows.src] * len(flows.labels) + flows.label
        records["latency"] = addresses(self._latencies, rows * BUCKETS)
        self._waiters = [np.ascontiguousarray(column, np.int64) for column in flows.waiters]
        self._needs = flows.needs.copy()
        network.world["flows"], network.world["needs"] = address_of(records), address_of(self._needs)
        network.world["first_waiter"], network.world["waiters"] = map(address_of, self._waiters)
        self._lay_out_starts()

    def _lay_out_starts(self) -> None:
        flows, hosts = self.flows, self._network.topology.host_count
        jobs, told = (
            self._jobs,
            [flows.src, flows.src[flows.wait_flow], flows.dst[self._records["is_inside"]]],
        )
        room = np.bincount(np.concatenate(told), minlength=hosts) + jobs.notices(hosts)
        firsts = np.cumsum(room) - room
        self._starts = allocate(Start, int(room.sum()) + 1)
        self._network.nodes["starts"][:hosts] = addresses(self._starts, firsts)
        # A sorted list is a heap.
        free = np.flatnonzero((flows.needs == 0) & self._is_plain)
        columns = (
            (2 * free + 1, jobs.begin_codes),
            (flows.delay_ps[free], jobs.start_ps),
            (flows.src[free], jobs.hosts),
        )
        keys = np.array([np.concatenate(parts) for parts in columns], np.int64)
        self._free_codes, self._free_delays_ps, owners = keys[:, np.lexsort(keys)]
        self._free_counts = counts = np.bincount(owners, minlength=hosts)
        self._free_places = np.arange(len(owners)) + np.repeat(firsts - (np.cumsum(counts) - counts), counts)

    def open_links(self) -> None:
        engine.open_links(self._network.address, len(self.flows))

    @property
    def is_opening(self) -> bool:
        return engine.is_opening(self._network.address, len(self.flows))

    def start_step(self) -> None:
        network, records, messages = self._network, self._records, self._records["message"]
        self._jobs.reset(next(self._steps))
        network.nodes["scale_up_out_ps"] = network.nodes["scale_up_in_ps"] = 0
        for name in ("received_bytes", "offset_sum", "under_way", "busy_ps"):
            records[name] = 0
        for name in ("end_ps", "failure", "longest_stall_ps"):
            messages[name] = 0
        self._needs[:] = self.flows.needs
        messages["size"], messages["start_ps"] = self.flows.size_bytes, _UNSTARTED
        self._latencies[:] = 0
        self._starts["time_ps"][self._free_places] = network.now_ps + self._free_delays_ps
        self._starts["code"][self._free_places] = self._free_codes
        network.nodes["start_count"][: len(self._free_counts)] = self._free_counts
        network.world["pending"], network.world["last_event_ps"] = len(self._free_codes), network.now_ps
        engine.plan_starts(network.address)

    def stop_step(self) -> None:
        """Give up the flows that have not ended. Their TTP links must be opened again."""
        network = self._network
        self._abort_flows()
        network.nodes["start_count"] = 0
        network.world["pending"], network.world["last_event_ps"] = 0, network.now_ps
        engine.plan_starts(network.address)

    def _abort_flows(self) -> None:
        engine.abort_flows(self._network.address, len(self.flows))

    @property
    def has_flows_left(self) -> bool:
        return bool(self._network.world["pending"])

    @property
    def is_running(self) -> bool:
        """Whether any flow of this step is under way or can still start."""
        world = self._network.world
        # Running on to a fixed time after the last event keeps the result independent of the windows.
        return bool(world["pending"] or world["now_ps"] < world["last_event_ps"] + world["lookahead_ps"])

    @property
    def last_event_ps(self) -> int:
        return int(self._network.world["last_event_ps"])

    def delivered_bytes(self) -> Ints:
        delivered_bytes: Ints = self._records["received_bytes"].copy()
        messages = self._jobs.messages(self._all_records)
        messages = messages[~messages["is_summed"]]
        np.add.at(delivered_bytes, self._wholes(messages), messages["received_bytes"])
        return delivered_bytes

    def _wholes(self, messages: NDArray[Any]) -> Ints:
        wholes: Ints = (messages["whole"] - address_of(self._records)) // Flow.itemsize
        return wholes

    def _failures(self) -> Ints:
        failures: Ints = self._records["message"]["failure"].copy()
        messages = self._jobs.messages(self._all_records)
        np.maximum.at(failures, self._wholes(messages), messages["message"]["failure"])
        return failures

    def is_only_background_left(self, background: Sequence[str], is_background: NDArray[np.bool_]) -> bool:
        """Or another flow has failed, so that the rest may never end."""
        has_ended = (self._records["message"]["end_ps"] != 0)[~is_background].all()
        return bool(
            (has_ended and self._jobs.have_ended(background)) or self._failures()[~is_background].any()
        )

    def sending(self, flow: int) -> Sending:
        """At its sender's first port."""
        topology, flows = self._network.topology, self.flows
        nic = self._network.nics[topology.hosts[flows.src[flow]], 1]
        return nic.sending(topology.mac_of(int(flows.dst[flow]), 1), int(flows.vc[flow]))

    def round_trip_counts(self) -> Ints:
        counts: Ints = self._latencies.sum(axis=0)
        return counts

    def outcome(self) -> StepOutcome:
        messages = self._records["message"]
        records, started = self._records, messages["start_ps"] != _UNSTARTED
        ended = (messages["end_ps"] != 0) & (
            self._is_plain | (records["received_bytes"] == records["size_bytes"])
        )
        busy_ps = records["busy_ps"] + (self.last_event_ps - records["since_ps"]) * (records["under_way"] > 0)
        latencies = zip(self.flows.labels, self.round_trip_counts(), strict=True)
        return StepOutcome(
            np.where(started, messages["start_ps"], np.nan),
            np.where(ended & (messages["failure"] == 0), messages["end_ps"], np.nan),
            self.delivered_bytes(),
            messages["longest_stall_ps"].copy(),
            {label: Tally.of(counts) for label, counts in latencies if counts.any()},
            np.where(self._is_plain, np.nan, busy_ps),
            self._jobs.turns,
        )

    def problems(self) -> list[str]:
        """Why flows of the step that has ended did not deliver their bytes."""
        messages, flows = self._records["message"], self.flows
        failed = np.flatnonzero(failures := self._failures())
        problems = []
        for flow in failed[:_MOST_NAMED].tolist():
            failure = Failure(int(failures[flow]))
            cause = "is unreachable" if failure == Failure.UNREACHABLE else f"ended the link ({failure.name})"
            problems.append(
                f"h{flows.dst[flow]} {cause} from h{flows.src[flow]}: "
                f"{self._records['received_bytes'][flow]:,} of {flows.size_bytes[flow]:,} bytes arrived"
            )
        if len(failed) > _MOST_NAMED:
            problems.append(f"{len(failed) - _MOST_NAMED:,} more flows failed")
        acknowledged = (messages["end_ps"] != 0) & (failures == 0) & self._is_plain
        if short := np.count_nonzero(acknowledged & (self._records["received_bytes"] != flows.size_bytes)):
            problems.append(f"{short:,} flows were acknowledged though not all their bytes arrived")
        return problems
