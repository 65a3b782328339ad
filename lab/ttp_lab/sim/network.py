"""A topology laid out for the engine: its switches, NICs and cables, with no controller and no traffic."""

import functools
import random
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ttp_input.errors import InputError
from ttp_lab.scenario.endpoint_config import uses_writes
from ttp_lab.scenario.model import Scenario
from ttp_lab.sim.core import engine, event_queue
from ttp_lab.sim.core.records import (
    CERTAIN,
    HORIZON_PS,
    PAYLOAD,
    TAPPED_BYTES,
    End,
    Node,
    PortReading,
)
from ttp_lab.sim.nics import make_nics, set_nic_rate
from ttp_lab.sim.worlds import MAX_FRAME_BYTES, SHORT_FRAME_BYTES, Worlds, addresses, filled
from ttp_native.memory import address_of, allocate
from ttp_p4 import Program, ProgramError
from ttp_switch.frames import HEADROOM_BYTES
from ttp_switch.pipeline import Pipeline
from ttp_switch.records import Drop
from ttp_switch.switch import Switch
from ttp_topologies.graph import LEAST_CONTROL_FRAMES
from ttpoe.wire import ACK_BITS, MIN_FRAME_BYTES, WIRE_OVERHEAD_BYTES

TOO_LONG = f"`sim` can run for {HORIZON_PS / 3600e12:.0f} hours of virtual time at most"
_CPU_QUEUE_FRAMES = 4096
#: fabric.p4 adds 158 bytes at most: a tag, INT of seven hops and a report's headers.
_OWN_HEADROOM_BYTES = 168
_TAPPED = struct.Struct("=qiHH")
# The runs of a comparison or a sweep share their program.
_pipeline_of = functools.lru_cache(1)(Pipeline)


class Tapped(NamedTuple):
    """A frame that crossed a cable. Of a PAYLOAD only the headers are real; the rest is zeros."""

    arrival_ps: int
    end: int  # that sent it
    data: bytes


class Network:
    """An end is an index in `ends`: one port of a host or a switch. Time passes only in `advance`."""

    def __init__(self, scenario: Scenario, program: Program, only_own_flows: bool = False) -> None:
        self.scenario, self.topology = scenario, scenario.topology
        #: Between a switch and the controller, one way.
        self.control_ps = round(scenario.control_delay_s * 1e12 / 2)
        self._pipeline = _pipeline_of(program.json)
        if "events" not in self._pipeline.program.counters:
            raise ProgramError("the P4 program no longer has the counter events")
        self._cpu_port = program.constants("Port")["CPU"]
        self._queue_count = len(program.constants("Queue"))
        self._random = random.Random(scenario.seed)
        self._lay_out_nodes()
        self._lay_out_cables()
        self._make_world()
        self.nics = make_nics(scenario, only_own_flows)
        for (host, port), nic in self.nics.items():
            self.ends["nic"][self.end(host, port)] = nic.address
        self.switches: dict[str, Switch] = {}
        self._past_events = np.zeros(self._pipeline.program.counters["events"].size, np.uint64)
        for name in self.topology.switches:
            self.reboot(name)

    def _lay_out_nodes(self) -> None:
        topology = self.topology
        names = topology.hosts + topology.switches
        self.node_index = {name: index for index, name in enumerate(names)}
        end_counts = np.array([max(topology.ports[name], default=0) + 1 for name in names])
        sources = np.array([1 << (2 * count - 1).bit_length() for count in end_counts.tolist()])
        self.first_end = np.cumsum(end_counts) - end_counts
        self._event_queues = filled(2 * int(sources.sum()), event_queue.EMPTY)
        self.ends = allocate(End, int(end_counts.sum()))
        self.nodes = allocate(Node, len(names))
        self.nodes["event_queue"] = addresses(self._event_queues, 2 * (np.cumsum(sources) - sources))
        self.nodes["sources"], self.nodes["end_count"] = sources, end_counts
        self.nodes["ends"] = addresses(self.ends, self.first_end)
        self.nodes["tenant"][: topology.host_count] = 1
        for number, tenant in enumerate(self.scenario.tenants, 2):
            self.nodes["tenant"][list(tenant.hosts)] = number

        owner = np.repeat(np.arange(len(names)), end_counts)
        self.ends["index"] = np.arange(len(self.ends))
        self.ends["node"] = addresses(self.nodes, owner)
        self.ends["number"] = self.ends["port"] = self.ends["index"] - self.first_end[owner]
        self.ends["loss"] = CERTAIN  # until it has a cable
        self.ends["random"] = [self._random.getrandbits(63) for _ in owner]
        cpus = self.first_end[topology.host_count :]
        self.ends["port"][cpus], self.ends["loss"][cpus] = self._cpu_port, 0
        self.ends["delay_ps"][cpus] = self.control_ps
        self.ends["is_tapped"][cpus] = self.ends["is_absorbed"][cpus] = True

    def _lay_out_cables(self) -> None:
        cables = self.topology.cables
        #: Shaped (cables, 2): end `a`, then end `b`.
        self.cable_ends = np.array([(self.end(c.a, c.a_port), self.end(c.b, c.b_port)) for c in cables])
        self.ends["peer"][self.cable_ends] = addresses(self.ends, self.cable_ends[:, ::-1])
        self.ends["delay_ps"][self.cable_ends] = [[cable.delay_ns * 1000] for cable in cables]
        self.ends["loss"][self.cable_ends] = [[round(cable.loss * CERTAIN)] for cable in cables]
        self.ends["is_plain"][self.cable_ends] = self.ends["loss"][self.cable_ends] == 0
        self.rates_bps = [cable.rate_bps for cable in cables]

    def _make_world(self) -> None:
        cables = self.topology.cables
        shortest_bits = 8 * (MIN_FRAME_BYTES + WIRE_OVERHEAD_BYTES)
        wire_bits = shortest_bits if self.scenario.counting == "wire" else 0
        lookahead_ps = min(c.delay_ns * 1000 + wire_bits * 10**12 // c.rate_bps for c in cables)
        room = sum(
            2 * (self._queue_count * c.buffer_frames + c.delay_ns * c.rate_bps // (10**9 * shortest_bits) + 2)
            for c in cables
        )
        headroom = HEADROOM_BYTES if self.scenario.program else _OWN_HEADROOM_BYTES
        self.worlds = Worlds(self.nodes, self.ends, self.cable_ends, self.topology.host_count, room, headroom)
        self.address = address_of(self.worlds.records)
        #: The first partition's, which speaks for all between the engine's calls.
        self.world: Any = self.worlds.records[0]
        values = {
            "lookahead_ps": max(lookahead_ps, 1),
            "cpu_port": self._cpu_port,
            "writes": uses_writes(self.scenario),
        }
        for name, value in values.items():
            self.worlds.records[name] = value
        self._now_ps = self.worlds.records["now_ps"][:1]

    @property
    def now_ps(self) -> int:
        now_ps: int = self._now_ps.item()
        return now_ps

    def end(self, node: str, port: int) -> int:
        """Port 0 stands for a switch's CPU port."""
        first: int = self.first_end.item(self.node_index[node])
        return first + port

    def advance(self, stop_ps: int) -> None:
        """Let time pass, to `stop_ps` at most."""
        if self.now_ps >= HORIZON_PS:
            raise InputError(TOO_LONG)
        engine.advance(self.address, min(stop_ps, HORIZON_PS))

    def take_tapped(self) -> Iterator[Tapped]:
        """The frames that tapped ends and CPU ports have sent since the last call, each end's in order."""
        taken, place = self.worlds.take_tapped(), 0
        while place < len(taken):
            arrival_ps, end, held, length = _TAPPED.unpack_from(taken, place)
            place += TAPPED_BYTES
            yield Tapped(arrival_ps, end, taken[place : place + held].ljust(length, b"\0"))
            place += held + 7 & -8

    def send_from_host(self, host: str, port: int, data: bytes) -> None:
        """Put a frame on a host's cable, behind whatever its NIC is sending."""
        nic, left_ps = self.nics[host, port].record, self.now_ps
        if nic["byte_ps"]:
            wire_ps = round((len(data) + WIRE_OVERHEAD_BYTES) * nic["byte_ps"])
            left_ps = nic["free_ps"] = max(left_ps, int(nic["free_ps"])) + wire_ps
        self._inject(self.end(host, port), data, left_ps)

    def send_to_cpu_port(self, switch: str, data: bytes) -> None:
        self._inject(self.end(switch, 0), data, 0)

    def _inject(self, end: int, data: bytes, left_ps: int) -> None:
        if len(data) > MAX_FRAME_BYTES:
            raise ValueError(f"a frame has at most {MAX_FRAME_BYTES} bytes, not {len(data)}")
        engine.inject(self.address, self._end_address(end), len(data) > SHORT_FRAME_BYTES, data, left_ps)

    def _end_address(self, end: int) -> int:
        return int(self.nodes["ends"].item(0)) + end * End.itemsize

    def set_loss(self, end: int, loss: float) -> None:
        """The share of what an end sends that is lost. With 1, so is what is on its way."""
        self.ends["loss"][end] = round(loss * CERTAIN)
        self.ends["is_plain"][end] = loss == 0 and not self.ends["is_tapped"][end]
        if loss == 1:
            engine.lose_in_flight(self._end_address(end))

    def tap(self, end: int, absorb: bool = False) -> None:
        """Have `take_tapped` give what an end sends. With `absorb`, its peer gets nothing."""
        self.ends["is_tapped"][end], self.ends["is_plain"][end] = True, False
        self.ends["is_absorbed"][end] |= absorb

    def set_rate(self, index: int, rate_bps: int) -> None:
        cable = self.topology.cables[index]
        self.rates_bps[index] = rate_bps
        for node, port in ((cable.a, cable.a_port), (cable.b, cable.b_port)):
            if node in self.switches:
                self._set_port_rate(self.switches[node], port, rate_bps)
            else:
                set_nic_rate(self.nics[node, port], rate_bps)

    def _set_port_rate(self, switch: Switch, port: int, rate_bps: int) -> None:
        if self.scenario.counting == "wire":
            switch.set_port(port, rate=rate_bps)
        else:
            switch.set_port(port, rate=max(rate_bps / self.topology.frame_bits, 1))  # BMv2's least
            switch.set_port(port, rate=max(rate_bps / ACK_BITS, 1), priority=self._queue_count - 1)

    def reboot(self, name: str) -> None:
        """Put an empty switch in a switch's place. The old one's queues are lost."""
        old = self.switches.get(name)
        switch = self.switches[name] = Switch(
            self._pipeline,
            self.worlds.short_frames[self.nodes["partition"][self.node_index[name]]],
            queues=self._queue_count,
            discipline=self.scenario.counting,
            seed=self._random.getrandbits(63),
            boot_ps=self.now_ps,
            depth_frames=0,
        )
        self.nodes["switch"][self.node_index[name]] = switch.address
        switch.set_port(self._cpu_port, depth=_CPU_QUEUE_FRAMES)
        for number, port in self.topology.ports[name].items():
            depth = self.topology.cables[port.cable].buffer_frames
            self._set_port_rate(switch, number, self.rates_bps[port.cable])
            switch.set_port(number, depth=depth)
            switch.set_port(number, depth=max(depth, LEAST_CONTROL_FRAMES), priority=self._queue_count - 1)
        if old is not None:
            old.flush()
            self._inherit_counts(name, old)

    def _inherit_counts(self, name: str, old: Switch) -> None:
        for number in self.topology.ports[name]:
            for count in ("sent_bytes", "dropped_frames"):
                self.switches[name].ports[count][number] = old.ports[count][number]
        for count in ("dropped", "drops"):
            self.switches[name].record[count] = old.record[count]
        self._past_events += old.counters["events"]["packets"]

    def read_ports(self) -> NDArray[Any]:
        """A PortReading for each of `cable_ends`."""
        readings = np.empty(self.cable_ends.shape, PortReading)
        engine.read_ports(
            address_of(self.ends), address_of(self.cable_ends), readings.size, address_of(readings)
        )
        return readings

    def event_counts(self) -> list[int]:
        """The P4 counter `events`, summed over all switches since the start."""
        counts = (switch.counters["events"]["packets"] for switch in self.switches.values())
        return [int(count) for count in sum(counts, self._past_events)]

    def dropped_payloads(self) -> int:
        in_switches = sum(int(switch.record["dropped"][PAYLOAD]) for switch in self.switches.values())
        return in_switches + int(self.ends["lost_frames"][:, PAYLOAD].sum())

    def problems(self) -> list[str]:
        """What would make the run's figures wrong."""
        drops = np.sum([switch.record["drops"] for switch in self.switches.values()], axis=0)
        worlds = self.worlds.records
        counts = {
            "frames were delivered twice, out of order or to the wrong host": worlds["wrong_frames"].sum(),
            "frames reached a host of another tenant": worlds["foreign_frames"].sum(),
            "frames are missing from the captures": worlds["untapped_frames"].sum(),
            "frames were lost because `sim` can't hold so many at once": max(
                self.worlds.lost_frames, drops[Drop.NO_MEMORY]
            ),
            "frames made the P4 program loop or fault": drops[Drop.LOOP_LIMIT] + drops[Drop.FAULT],
        }
        return [f"{count:,} {text}" for text, count in counts.items() if count]
