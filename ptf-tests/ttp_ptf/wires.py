"""Frames into the switch and out of it, and knowing without a sleep that no more will come.

A sentinel is a flood. It takes the lowest queue of every port, so whatever was queued before it leaves
before it.
"""

import itertools
import queue
import time

import ptf

from ttp_ptf import frames, layout
from ttp_ptf.frames import Out
from ttpoe.wire import CONTROLLER_MAC

SENTINEL = b"\x00ptf sentinel\x00"
# Fewer than a socket's buffer holds.
BURST_FRAMES = 32
_serials = itertools.count()


class Wires:
    # Reached only when something is broken. Then it is cut short, as later tests would wait too.
    timeout_s = 20.0

    def __init__(self, client, tables):
        self._client = client
        self._tables = tables
        self._put = dict.fromkeys(layout.PORTS, 0)
        self._out = []
        self._punts = []

    def put(self, port, *data):
        """Returns once the switch has begun on the last frame, so that no later one can get ahead."""
        self._tables.commit()
        for start in range(0, len(data), BURST_FRAMES):
            for frame in data[start : start + BURST_FRAMES]:
                ptf.dataplane_instance.send(0, port, frame)
                self._put[port] += 1
            for _ in self.waiting(f"port {port} to count {self._put[port]} frames"):
                if self._client.counters("port_received", [port])[port].packet_count >= self._put[port]:
                    break
                time.sleep(0.001)

    def packet_out(self, port, frame, *, as_received):
        self._tables.commit()
        self._client.packet_out(port, frame, as_received=as_received)

    def wait_for(self, port, count):
        """Until that many frames have left the port since the last `take`. Gives them, and keeps them."""
        for _ in self.waiting(f"{count} frames from port {port}"):
            so_far = [out for out in self._out if out.port == port and SENTINEL not in out.data]
            if len(so_far) >= count:
                return so_far
            self._poll()

    def take(self):
        """All that has left or is yet to leave, by port and then in order."""
        mark = self.flood_sentinel()
        for _ in self.waiting("a flood to leave every port"):
            if self._has_passed(mark):
                break
            self._poll()
        taken, self._out = self._out, []
        return sorted((out for out in taken if SENTINEL not in out.data), key=lambda out: out.port)

    def flood_sentinel(self):
        mark = SENTINEL + next(_serials).to_bytes(4)
        for tenant in self._tables.tenants:
            frame = frames.flooded(frames.plain(layout.STRANGER, frames.BROADCAST, mark), 1, tenant)
            self.packet_out(layout.SENTINEL_PORT, frame, as_received=True)
        return mark

    def finish_ingress(self, behind_clones=False):
        """Until all frames so far are in their queues. A held queue doesn't delay this.

        With `behind_clones`, also until those in the CPU port's lowest queue have left it.
        """
        sentinel = frames.lldp(next(_serials)) + SENTINEL
        port = layout.SENTINEL_PORT
        if behind_clones:
            mark = SENTINEL + next(_serials).to_bytes(4)
            port, sentinel = layout.CAT.port, frames.plain(layout.CAT, CONTROLLER_MAC.hex(":"), mark)
        self.packet_out(port, sentinel, as_received=True)
        while (punt := self._next_punt()).payload != sentinel:
            self._punts.append(punt)

    def take_punts(self, count=0):
        """All that has gone to the controller; waits for at least `count`, as the sentinel may pass them."""
        while len(self._punts) < count:
            self._punts.append(self._next_punt())
        self.finish_ingress()
        taken, self._punts = self._punts, []
        return taken

    def _has_passed(self, mark):
        return {out.port for out in self._out if mark in out.data} == set(layout.PORTS)

    def _poll(self):
        result = ptf.dataplane_instance.poll(timeout=0.1)
        if result.packet is not None:
            self._out.append(Out(result.port, result.packet))

    def _next_punt(self):
        for _ in self.waiting("a packet-in"):
            try:
                return self._client.packets_in.get(timeout=0.1)
            except queue.Empty:
                continue

    def waiting(self, what):
        """A loop that fails the test unless it is left in time."""
        deadline = time.monotonic() + Wires.timeout_s
        while time.monotonic() < deadline:
            yield
        Wires.timeout_s = 2.0
        raise AssertionError(f"waited in vain for {what}; since the last check came {self._out}")
