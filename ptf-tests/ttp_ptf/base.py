"""The base of every test."""

import contextlib
import functools
import time
from collections import Counter
from pathlib import Path

from ptf.base_tests import BaseTest
from ptf.testutils import test_param_get

from ttp_lab.live.network import lone
from ttp_ptf import frames, layout
from ttp_ptf.client import Client
from ttp_ptf.program import Drop, Event
from ttp_ptf.tables import Tables
from ttp_ptf.wires import Wires

QUEUE_FRAMES = 256
# How long a test may take over steps that must happen within one interval, at each attempt.
PATIENCE_S = (0.2, 0.5, 1.0)


class TooSlowError(Exception):
    """The machine held the test up, so what the switch did proves nothing."""


@functools.cache
def _connect():
    switch = lone.attach(Path(test_param_get("switch")))
    for port in layout.PORTS:
        switch.limit_queue(port, 0, QUEUE_FRAMES)
    return switch, Client(switch.address, switch.device_id)


class FabricTest(BaseTest):
    """Runs `check` on a freshly loaded switch. A frame, punt or drop that it left unexamined fails it."""

    maxDiff = None

    def runTest(self):
        for self.patience_s in PATIENCE_S:
            with contextlib.suppress(TooSlowError), contextlib.ExitStack() as self._limits:
                self._start()
                self.check()
                self.assertEqual(self.wires.take(), [], "stray frames")
                self.assertEqual(self.wires.take_punts(), [], "stray packet-ins")
                self.assertEqual(self.drops(), {}, "stray drops")
                return
        self.fail(f"the machine is too busy: steps that take milliseconds took over {self.patience_s} s")

    def shortDescription(self):
        return None

    def _start(self):
        self._switch, self.client = _connect()
        self.client.load_pipeline()
        self.tables = Tables(self.client)
        self.wires = Wires(self.client, self.tables)
        self._counted = {"drops": Counter(), "events": Counter()}
        self.wires.take()  # what a failed test left
        self.wires.take_punts()

    def send(self, port, *data):
        """Sends frames, and gives all that comes out."""
        self.wires.put(port, *data)
        return self.wires.take()

    def forward(self, port, frame):
        """Sends a frame, and gives the only one that comes out."""
        out = self.send(port, frame)
        self.assertEqual(len(out), 1, out or f"nothing came out; drops: {self.drops()}")
        return out[0]

    def arrive(self, frame, kind, route=layout.ROUTES[0], **tag):
        """Like `forward`, for a frame from the far leaf."""
        return self.forward(*frames.arriving(frame, kind, route, **tag))

    def assert_dropped(self, reason, port, *data):
        self.assertEqual(self.send(port, *data), [])
        self.assertEqual(self.drops(), {reason: len(data)})

    def drops(self):
        """What has been counted since the last call."""
        return self._newly_counted("drops", Drop)

    def events(self):
        return self._newly_counted("events", Event)

    def _newly_counted(self, name, enum):
        counts = self.client.counters(name, enum)
        now = Counter({member: counts[member].packet_count for member in enum})
        before, self._counted[name] = self._counted[name], now
        return dict(now - before)

    def limit(self, port, rate_pps=0, depth_frames=QUEUE_FRAMES):
        self._limits.callback(self._switch.limit_queue, port, 0, QUEUE_FRAMES)
        self._switch.limit_queue(port, rate_pps, depth_frames)

    @contextlib.contextmanager
    def promptly(self):
        """The test starts again, with more patience, unless the block takes less than `patience_s`."""
        deadline = time.monotonic() + self.patience_s
        yield
        if time.monotonic() >= deadline:
            raise TooSlowError

    @contextlib.contextmanager
    def holding(self, port, depth_frames=QUEUE_FRAMES):
        """Nothing leaves the port's bulk queue until after the block; then it all does.

        A frame's turn is fixed when it is queued, and none passes another. So one frame queued at a slow
        rate holds up those that follow at full speed.
        """
        self.tables.commit()
        with self.promptly():
            self.assertEqual(self.wires.take(), [], "stray frames")
            self.limit(port, round(1 / self.patience_s))
            self.wires.flood_sentinel()
            self.wires.finish_ingress()
            self.limit(port, 0, depth_frames)
            yield
            self.wires.finish_ingress()

    def through_queue(self, in_port, out_port, data):
        """Sends frames through a real queue. Each leaves with exactly those after it still waiting."""
        with self.holding(out_port):
            self.wires.put(in_port, *data)
        self.wires.wait_for(out_port, len(data))
        return self.wires.take()
