"""Python's handle on the compiled loop: its thread, its lock, and what it is to serve."""

import contextlib
import gc
import os
import select
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ttp_native import cache, libc
from ttp_native.memory import address_of, allocate
from ttp_switch.frames import FramePool
from ttp_switch.live import forwarding
from ttp_switch.live.forwarding import MAX_FRAME_BYTES, LivePort, Loop, NodeRecord
from ttp_switch.live.mailbox import Mailbox
from ttp_switch.live.wire import Wire
from ttp_switch.records import PORT_COUNT

POOL_FRAMES = 1 << 16


class Node:
    """One switch's memory in the loop."""

    def __init__(self) -> None:
        self._memory = allocate(NodeRecord)
        self.record = self._memory[0]
        self.ports = self._memory["ports"][0]
        self.ports["node"], self.ports["number"] = address_of(self._memory), np.arange(PORT_COUNT)
        self.addresses = address_of(self.ports) + np.arange(PORT_COUNT) * LivePort.itemsize


class Engine:
    """`with engine:` holds the loop between two rounds, so that Python may change a switch."""

    def __init__(self) -> None:
        self.pool = FramePool(POOL_FRAMES, MAX_FRAME_BYTES)
        self.bell = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._own_bell = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._memory = allocate(Loop)
        self._state = state = self._memory[0]
        self._mutex, self._turnstile = (address_of(self._memory[name]) for name in ("mutex", "turnstile"))
        self._start_ns = state["start_ns"] = time.monotonic_ns()
        state["start_epoch_us"] = time.time_ns() // 1000
        state["pool"], state["python_bell"] = self.pool.address, self.bell
        state["polled"] = [(self._own_bell, select.POLLIN, 0), (-1, select.POLLIN, 0)]
        self._to_python, self._from_python = Mailbox(state["to_python"]), Mailbox(state["from_python"])
        self._wire: Wire | None = None
        self._thread: threading.Thread | None = None
        self._is_compiled = False

    def __enter__(self) -> None:
        libc.lock_from_python(self._turnstile)
        libc.lock_from_python(self._mutex)
        libc.unlock_from_python(self._turnstile)

    def __exit__(self, *_: Any) -> None:
        libc.unlock_from_python(self._mutex)

    def now_ps(self) -> int:
        return (time.monotonic_ns() - self._start_ns) * 1000

    def wire(self) -> Wire:
        """Opened at first need, since a switch on files needs no privileges."""
        if not self._wire:
            self._wire = Wire()
        return self._wire

    def lost_frames(self) -> int:
        return int(self._state["refused_frames"]) + (self._wire.lost_frames() if self._wire else 0)

    def inject(self, port: int, frame: bytes) -> bool:
        with self:
            posted = self._from_python.post(port, frame)
        os.eventfd_write(self._own_bell, 1)
        return posted

    def take_messages(self) -> Iterator[tuple[int, bytes]]:
        """For when `bell` can be read."""
        with contextlib.suppress(BlockingIOError):
            os.eventfd_read(self.bell)
        with self:
            return self._to_python.take_all()

    def look_again(self) -> None:
        """Have the loop work out afresh when each port is due."""
        with self:
            self._state["next_due_ps"] = 0
        os.eventfd_write(self._own_bell, 1)

    def serve(self, nodes: Iterable[Node]) -> None:
        """Serve exactly these from now on. On return the loop has let go of any that has no switch."""
        self._stop()
        self._compile()
        ports = np.concatenate([np.empty(0, LivePort), *(node.ports for node in nodes)])
        addresses = ports["node"] + NodeRecord.offset_of("ports") + ports["number"] * LivePort.itemsize
        interfaces = ports["link"]["interface"]
        cabled = np.argsort(interfaces)[np.count_nonzero(interfaces == 0) :]
        captures = np.concatenate([ports["capture_in"], ports["capture_out"]])
        self._list("interfaces", "interface_count", interfaces[cabled])
        self._list("interface_ports", "interface_count", addresses[cabled])
        self._list("input_ports", "input_count", addresses[ports["input"] != 0])
        self._list("captures", "capture_count", captures[captures != 0])
        if self._wire:
            self._state["wire"], self._state["polled"][1]["fd"] = self._wire.address, self._wire.fd
        self._state["running"] = 1
        arguments = [address_of(self._memory)]
        self._thread = threading.Thread(target=forwarding.run, args=arguments, name="forwarding", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop()
        if self._wire:
            self._wire.close()
        os.close(self.bell)
        os.close(self._own_bell)

    def _compile(self) -> None:
        """Make one empty round, which takes seconds unless the loop's code is in the cache."""
        if not self._is_compiled:
            with cache.taking_turns("forwarding"):
                forwarding.run(address_of(self._memory))
            # A collection that went through all of Numba's objects during a write would hold up the frames.
            gc.freeze()
            self._is_compiled = True

    def _list(self, field: str, count_field: str, values: Any) -> None:
        self._state[field][: len(values)] = values
        self._state[count_field] = len(values)

    def _stop(self) -> None:
        if self._thread:
            with self:
                self._state["running"] = self._state["next_due_ps"] = 0
            os.eventfd_write(self._own_bell, 1)
            self._thread.join()
            self._thread = None
