"""Real NICs in virtual time, with the cables between them under the test's control."""

import heapq
import itertools
import json
import random
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np

from ttp_native.memory import address_of
from ttpoe import wire
from ttpoe.capture import read_frames
from ttpoe.core.entry import Call, invoke
from ttpoe.core.records import NEVER, Failure, Message, State
from ttpoe.decode import decode_frame
from ttpoe.nic import Counters, Nic
from ttpoe.settings import Settings
from ttpoe.wire import Opcode, node_mac

US = 10**6
MS = 10**9
FAST = Settings(100e9, base_rtt_ns=12_600, max_links=256)
CAPTURES = Path(__file__).parent / "captures"
CAPTURE_NAMES = sorted(path.stem for path in CAPTURES.glob("*.pcap"))

OPCODE_AT, CONGESTION_AT, RESERVED_AT, TXID_AT, RXID_AT = 42, 48, 49, 52, 56


def capture(name):
    """Each frame, with what was noted of it when it was recorded."""
    with (CAPTURES / f"{name}.pcap").open("rb") as stream:
        frames = [frame for _, frame, _ in read_frames(stream, name)]
    return list(zip(frames, json.loads((CAPTURES / f"{name}.json").read_text())["frames"], strict=True))


class Link:
    def __init__(self, host, address):
        self.host, self.address = host, address
        self.record = host.nic.link(address)[0]
        self.received = bytearray()

    @property
    def state(self):
        return State(self.record["state"])

    @property
    def failure(self):
        return Failure(self.record["failure"])

    @property
    def counters(self):
        return Counters.of(self.host.nic.link(self.address))

    def _message(self, call, size, data=None):
        message = np.zeros(1, Message)
        message["size"], message["data"] = size, 0 if data is None else address_of(data)
        self.host.keep.append((message, data))
        invoke(call, self.address, address_of(message), self.host.now)
        return message[0]

    def send(self, data):
        """Bytes, or a size to send headers alone."""
        if isinstance(data, int):
            return self._message(Call.SEND, data)
        return self._message(Call.SEND, len(data), np.frombuffer(data, np.uint8))

    def expect(self, size):
        return self._message(Call.EXPECT, size)

    def watch(self):
        invoke(Call.WATCH, self.address, 1, self.host.now)

    def close(self):
        invoke(Call.CLOSE_LINK, self.address, self.host.now)

    def read(self):
        """All that has arrived since the link was made."""
        buffer = np.empty(self.record["delivered_bytes"] - self.record["read_bytes"], np.uint8)
        invoke(Call.READ, self.address, address_of(buffer), buffer.size)
        self.received += buffer.tobytes()
        return bytes(self.received)


class Host:
    def __init__(self, node, settings=FAST, inbox_bytes=1 << 16, **changes):
        self.node, self.now, self.keep, self._links = node, 1, [], {}
        self.nic = Nic(
            replace(settings, **changes), node_mac(node), 0x0A000000 + node, inbox_bytes=inbox_bytes
        )
        self._buffer = np.zeros(2 * wire.MAX_PAYLOAD_BYTES, np.uint8)
        self._frame = address_of(self._buffer)

    @property
    def links(self):
        first, size = int(self.nic.record["links"]), self.nic.links.itemsize
        return [self._link(first + index * size) for index in range(len(self.nic.links))]

    def _link(self, address):
        if address not in self._links:
            self._links[address] = Link(self, address)
        return self._links[address]

    def open(self, peer, vc=2, over_ip=False):
        ip = 0x0A000000 + peer if over_ip else 0
        address = invoke(Call.OPEN_LINK, self.nic.address, node_mac(peer), ip, vc, self.now)
        return self._link(address) if address else None

    def receive(self, frame):
        data = np.frombuffer(bytes(frame), np.uint8)
        invoke(Call.RECEIVE, self.nic.address, address_of(data), data.size, self.now)

    def next_time(self):
        return invoke(Call.NEXT_TIME, self.nic.address)

    def transmit(self):
        return bytearray(self._buffer[: invoke(Call.TRANSMIT, self.nic.address, self._frame, self.now)])

    def frames(self, duration_ps=20 * US):
        """What it sends in this time, each with when."""
        end, sent = self.now + duration_ps, []
        while (time := self.next_time()) <= end:
            self.now = max(self.now, time)
            if frame := self.transmit():
                sent.append((self.now, frame))
        self.now = end
        return sent

    def sent(self, duration_ps=20 * US):
        return [decode_frame(bytes(frame)) | {"time": time} for time, frame in self.frames(duration_ps)]


class Network:
    """`carry(frame)` gives the delay of each copy that arrives. It may change the frame."""

    def __init__(self, hosts, carry=lambda frame: [6 * US]):
        self.hosts, self.carry, self.now = {host.node: host for host in hosts}, carry, 1
        self._events, self._order, self._due = [], itertools.count(), {}

    def post(self, time, node, frame):
        heapq.heappush(self._events, (time, next(self._order), node, frame))

    def _plan(self, host):
        time = max(host.next_time(), self.now)
        if time < self._due.get(host.node, NEVER):
            self._due[host.node] = time
            self.post(time, host.node, None)

    def run(self, duration_ps):
        end = self.now + duration_ps
        for host in self.hosts.values():
            self._plan(host)
        while self._events and self._events[0][0] <= end:
            self.now, _, node, frame = heapq.heappop(self._events)
            host = self.hosts[node]
            host.now = self.now
            if frame is not None:
                host.receive(frame)
            elif self._due.get(node) == self.now:
                del self._due[node]
                if sent := host.transmit():
                    for delay in self.carry(sent):
                        self.post(self.now + delay, int.from_bytes(sent[3:6]), sent)
            self._plan(host)
        self.now = end
        for host in self.hosts.values():
            host.now = end


class Bottleneck(Network):
    """Senders 2, 3, ... share one cable to node 1. Its queue marks, tells its load, and drops or trims."""

    def __init__(self, settings, senders, ramp=(1 / 16, 1 / 4), trim=False, seed=1):
        hosts = [Host(node, settings, inbox_bytes=0) for node in range(1, senders + 2)]
        super().__init__(hosts, self._carry)
        self.settings, self.ramp, self.trim = settings, ramp, trim
        self.frame_ps, self.one_way_ps = settings.frame_ps, int(settings.base_rtt_ns * 500)
        self.free, self.depths, self.drops = 0, [], 0
        self.bypassing = set()
        self._random, self._busy, self._last, self._load = random.Random(seed), 0.0, 0, 0
        self.links = [host.open(1) for host in hosts[1:]]
        self.run(4 * self.one_way_ps + 2 * senders * self.frame_ps)

    def _carry(self, frame):
        if frame[OPCODE_AT] != Opcode.PAYLOAD or int.from_bytes(frame[9:12]) in self.bypassing:
            if frame[OPCODE_AT] == Opcode.ACK and frame[CONGESTION_AT] & wire.WANT_LOAD:
                frame[RESERVED_AT + 1] = self._load
            return [self.one_way_ps]
        depth = max(self.free - self.now, 0) / self.frame_ps
        self.depths.append(depth)
        if depth >= self.settings.buffer_frames:
            self.drops += 1
            if self.trim:
                self.post(self.now + self.one_way_ps, int.from_bytes(frame[9:12]), trimmed(frame))
            return []
        self.free = max(self.free, self.now) + self.frame_ps
        if depth > self.settings.buffer_frames * self._random.uniform(*self.ramp):
            frame[CONGESTION_AT] |= wire.MARKED
        pipe = 2 * self.one_way_ps / self.frame_ps + 4
        elapsed = (self.free - self._last) / self.frame_ps
        self._busy += min(elapsed / 32, 1) * (1 / elapsed - self._busy)
        self._last, self._load = self.free, min(round((self._busy + depth / pipe) * wire.FULL_LOAD), 255)
        return [self.free - self.frame_ps - self.now + self.one_way_ps]

    def shares(self, frames):
        """Run for the time of this many frames, and tell how much of the cable's rate each sender got."""
        self.depths = []
        before = np.array([link.record["acked_frames"] for link in self.links])
        self.run(frames * self.frame_ps)
        return (np.array([link.record["acked_frames"] for link in self.links]) - before) / frames


def trimmed(payload):
    """The NACK that a switch makes of a PAYLOAD."""
    nack = bytearray(payload[6:12] + payload[:6] + payload[12:64])
    nack[40:42] = struct.pack("!H", wire.SHIM_BYTES + wire.TRANSPORT_BYTES)
    nack[OPCODE_AT], nack[CONGESTION_AT] = Opcode.NACK, wire.TRIMMED
    nack[TXID_AT:60] = payload[RXID_AT:60] + payload[TXID_AT:RXID_AT]
    return nack


def jain(shares):
    return shares.sum() ** 2 / (len(shares) * (shares**2).sum())
