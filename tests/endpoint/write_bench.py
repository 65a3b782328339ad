"""Two hosts that write to each other in virtual time, and a check of every byte of their memory."""

import heapq
import itertools
import random
from dataclasses import dataclass, replace

import numpy as np

from tests.endpoint.bench import OPCODE_AT, US
from ttp_native.memory import address_of
from ttpoe.core.entry import Call, invoke
from ttpoe.core.records import Failure, Outcome, State, Write
from ttpoe.nic import Host, Nic
from ttpoe.settings import Settings
from ttpoe.wire import DATA_VC, ON_LANE, node_mac

SETTINGS = Settings(10e9, base_rtt_ns=14_000, buffer_frames=16, max_links=8, give_up_s=0.004)
GUARD_BYTES, REGIONS = 64, 1024


@dataclass(eq=False)
class Attempt:
    """A write, with a buffer of its own. Once that is free for reuse it is zeroed, and must stay so."""

    sender: "Machine"
    receiver: "Machine"
    data: np.ndarray
    source: np.ndarray
    buffer: np.ndarray
    record: np.ndarray
    is_valid: bool
    is_heard: bool = False
    is_free: bool = False
    was_aborted: bool = False
    was_revoked: bool = False
    failure: Failure | None = None

    def free(self):
        self.check()
        self.buffer[:], self.is_free = 0, True

    def check(self):
        inner = self.buffer[GUARD_BYTES:-GUARD_BYTES]
        assert not self.buffer[:GUARD_BYTES].any() and not self.buffer[-GUARD_BYTES:].any()
        assert not (inner if self.is_free or not self.is_valid else inner[inner != self.data]).any()


class Machine:
    def __init__(self, bench, node):
        self.bench, self.node, self.links = bench, node, set()
        self.restart()

    def restart(self):
        bench = self.bench
        self.host = Host(bench.settings, bench.planes, regions=REGIONS)
        self.nics = [
            Nic(replace(bench.settings, seed=bench.rng.getrandbits(40)), node_mac(self.node), host=self.host)
            for _ in range(bench.planes)
        ]
        self.links, self.all_chunks = set(), int(self.host.record["chunks_left"])
        for attempt in bench.attempts:
            if attempt.receiver is self:
                attempt.was_revoked = True
                attempt.free()
            elif attempt.failure is None:
                attempt.failure = Failure.RESET

    def open(self):
        peer = node_mac(3 - self.node)
        links = [invoke(Call.OPEN_LINK, nic.address, peer, 0, DATA_VC, self.bench.now) for nic in self.nics]
        self.links.update(links)
        return links[0]

    def abort_links(self):
        for link in self.links:
            invoke(Call.ABORT_LINK, link, self.bench.now)
        self.take_news()

    def take_news(self):
        attempts = self.bench.attempts
        while address := invoke(Call.TAKE_ARRIVAL, self.nics[0].address):
            arrival = self.host.arrival(address)
            if arrival["outcome"] == Outcome.COMMITTED:
                self._on_committed(attempts[arrival["note"]])
        for nic in self.nics:
            while address := invoke(Call.TAKE_FINISHED, nic.address):
                self._on_finished(self.bench.by_address[address])
        for nic in self.nics:
            while link := invoke(Call.TAKE_CHANGED, nic.address):
                self.links.add(link)
                if nic.link(link)["state"][0] == State.CLOSED:
                    invoke(Call.RELEASE_LINK, link)
                    self.links.remove(link)

    def _on_committed(self, attempt):
        assert attempt.is_valid and not attempt.is_heard and attempt.receiver is self
        if not attempt.was_revoked:
            assert not attempt.is_free
            assert np.array_equal(attempt.buffer[GUARD_BYTES:-GUARD_BYTES], attempt.data)
        attempt.is_heard = True
        attempt.free()

    def _on_finished(self, attempt):
        assert attempt.failure is None
        attempt.failure, attempt.source[:] = Failure(attempt.record["failure"][0]), 0xFF
        if attempt.failure == Failure.NONE:
            assert attempt.is_heard
            # What its sender gave up on an earlier link can land no more.
            for earlier in self.bench.attempts[: attempt.record["note"][0]]:
                if earlier.sender is self and earlier.failure and not earlier.is_free:
                    earlier.free()
        elif attempt.failure == Failure.DENIED:
            assert (attempt.was_revoked or not attempt.is_valid) and not attempt.is_heard
            attempt.free()
        elif attempt.failure == Failure.ABORTED and not self.bench.is_aborting_links:
            assert attempt.was_aborted and not attempt.is_heard
            attempt.free()


class Bench:
    """`dead` holds (plane, lane) for the lanes that lose every frame. Lane 0 is the leader."""

    def __init__(self, seed, planes=1, loss=0.0, duplication=0.0, **changes):
        self.rng, self.planes, self.settings = random.Random(seed), planes, replace(SETTINGS, **changes)
        self.loss, self.duplication, self.dead = loss, duplication, set()
        self.now, self.attempts, self.by_address, self.is_aborting_links = 1, [], {}, False
        self.paths = [(plane, lane) for plane in range(planes) for lane in range(self.settings.lanes + 1)]
        self.machines = [Machine(self, node) for node in (1, 2)]
        self._delays = {path: self.rng.randrange(2 * US, 7 * US) for path in self.paths}
        self._frames, self._order, self._buffer = [], itertools.count(), np.zeros(9216, np.uint8)

    def write(self, sender, size, flaw=None):
        """`flaw` is "key", "generation" or "bounds"."""
        receiver, number = self.machines[2 - sender.node], len(self.attempts)
        data = np.random.default_rng(number).integers(1, 0xFF, size, np.uint8)
        buffer, record = np.zeros(size + 2 * GUARD_BYTES, np.uint8), np.zeros(1, Write)
        attempt = Attempt(sender, receiver, data, data.copy(), buffer, record, flaw is None)
        key = self.rng.getrandbits(31) << 32 | 1 << 16 | number
        receiver.host.regions[number] = key, address_of(buffer), size + GUARD_BYTES, True
        record["key"] = key ^ {"key": 1 << 50, "generation": 1 << 17}.get(flaw, 0)
        record["start"], record["note"] = GUARD_BYTES + (flaw == "bounds"), number
        record["size"], record["data"] = size, address_of(attempt.source)
        self.attempts.append(attempt)
        self.by_address[address_of(record)] = attempt
        invoke(Call.WRITE, sender.open(), address_of(record), self.now)
        sender.take_news()
        return attempt

    def abort(self, attempt):
        attempt.was_aborted = True
        invoke(Call.ABORT_WRITE, address_of(attempt.record), self.now)
        attempt.source[:] = 0xFF
        attempt.sender.take_news()

    def revoke(self, attempt):
        attempt.receiver.host.regions["key"][attempt.record["note"][0]], attempt.was_revoked = 0, True
        attempt.free()

    def abort_links(self, machine):
        self.is_aborting_links = True
        machine.abort_links()
        self.is_aborting_links = False

    @property
    def unfinished(self):
        return [attempt for attempt in self.attempts if attempt.failure is None]

    def run(self, duration_ps):
        end = self.now + duration_ps
        ports = [(machine, plane) for machine in self.machines for plane in range(self.planes)]
        while True:
            times = [invoke(Call.NEXT_TIME, machine.nics[plane].address) for machine, plane in ports]
            time = min(*times, self._frames[0][0] if self._frames else end, end)
            self.now = max(self.now, time)
            if time == end:
                return
            if time in times:
                machine, plane = ports[times.index(time)]
                self._transmit(machine, plane)
            else:
                _, _, machine, plane, frame = heapq.heappop(self._frames)
                invoke(Call.RECEIVE, machine.nics[plane].address, address_of(frame), frame.size, self.now)
            machine.take_news()

    def finish(self):
        """Run until every write has ended and every stray frame has come, and check all memory."""
        for _ in range(200):
            if not self.unfinished:
                break
            self.run(500 * US)
        assert not self.unfinished
        self.run(1000 * US)
        for attempt in self.attempts:
            attempt.check()
        for machine in self.machines:
            self.abort_links(machine)
            assert machine.host.record["chunks_left"] == machine.all_chunks

    def _transmit(self, machine, plane):
        length = invoke(Call.TRANSMIT, machine.nics[plane].address, address_of(self._buffer), self.now)
        frame, rng = self._buffer[:length].copy(), self.rng
        if length == 0:
            return
        path = plane, 1 + int(frame[OPCODE_AT + 1] >> 2) if frame[OPCODE_AT] & ON_LANE else 0
        delays = [self._delays[path]] * (path not in self.dead and rng.random() >= self.loss)
        if rng.random() < self.duplication:  # even from a dead lane, and long after
            delays.append(rng.randrange(US, 600 * US))
        for delay in delays:
            peer = self.machines[2 - machine.node]
            heapq.heappush(self._frames, (self.now + delay, next(self._order), peer, plane, frame))
