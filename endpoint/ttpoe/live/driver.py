"""The one thread that runs the pump for all the endpoints of a process, and their places in it."""

import functools
import os
import socket
import threading
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ttp_native import libc
from ttp_native.memory import address_of, allocate
from ttpoe.core.entry import Call, invoke
from ttpoe.core.records import MAX_PLANES, Nic
from ttpoe.live import pump
from ttpoe.live.batches import Buffers
from ttpoe.live.sockets import has_offloads, is_tunnel


class Driver:
    def __init__(self) -> None:
        self._origin_ns = time.monotonic_ns()
        self._wake_fd = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._ports = allocate(pump.Port, pump.MAX_PORTS)
        self._descriptors = allocate(libc.PollFd, pump.MAX_PORTS * MAX_PLANES + 1)
        self._inbound, self._outbound = Buffers(is_inbound=True), Buffers(is_inbound=False)
        self._pump = allocate(pump.Pump)
        self._pump["ports"], self._pump["descriptors"] = (
            address_of(self._ports),
            address_of(self._descriptors),
        )
        self._pump["inbound"], self._pump["outbound"] = self._inbound.address, self._outbound.address
        self._pump["wake_fd"], self._pump["origin_ns"], self._pump["one"] = self._wake_fd, self._origin_ns, 1
        self._changing = threading.Lock()
        self._thread: threading.Thread | None = None

    def now_ps(self) -> int:
        return (time.monotonic_ns() - self._origin_ns) * 1000

    def monotonic_s(self, time_ps: int) -> float:
        return (time_ps / 1000 + self._origin_ns) * 1e-9

    def wake(self) -> None:
        """Call after giving a NIC something to do."""
        os.eventfd_write(self._wake_fd, 1)

    def attach(self, host: int, sockets: list[socket.socket], news_fd: int) -> "Port":
        with self._changing:
            free = np.flatnonzero(self._ports["host"] == 0)
            if free.size == 0:
                raise ValueError(f"a process can have at most {pump.MAX_PORTS} endpoints")
            port = Port(self._ports[free[0] : free[0] + 1], self)
            with port:
                port.record["sockets"][: len(sockets)] = [sock.fileno() for sock in sockets]
                port.record["host"], port.record["is_tunnel"] = host, is_tunnel(sockets[0])
                port.record["sends_runs"] = port.record["receives_runs"] = has_offloads(sockets[0])
                port.record["news_fd"], port.record["told"] = news_fd, False
            self._pump["port_count"] = max(self._pump["port_count"][0], free[0] + 1)
            if self._thread is None:
                self._start()
            self.wake()
            return port

    def detach(self, port: "Port") -> None:
        with self._changing:
            with port:
                port.record["host"] = 0
            self._pump["stopping"] = last = not self._ports["host"].any()
            self.wake()
            if last and self._thread is not None:
                self._thread.join()
                self._thread = None

    def _start(self) -> None:
        compile_all()  # before any link's timer runs
        self._pump["stopping"] = False
        self._thread = threading.Thread(
            target=pump.run, args=(address_of(self._pump),), name="ttpoe", daemon=True
        )
        self._thread.start()


class Port:
    """`with port:` keeps the pump away from its host. It may be nested, since one thread uses it."""

    def __init__(self, array: NDArray[Any], driver: Driver) -> None:
        self.record: Any = array[0]
        self.driver = driver
        self._mutex, self._depth = address_of(array["mutex"]), 0
        self._has_work = False

    def __enter__(self) -> None:
        if self._depth == 0:
            libc.lock_from_python(self._mutex)
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if self._depth == 0:
            libc.unlock_from_python(self._mutex)
            if self._has_work:  # any sooner, the pump would wake only to wait for the mutex
                self._has_work = False
                self.driver.wake()

    def call(self, call: Call, target: int, *arguments: int) -> int:
        """Make a call whose last argument is the time, and have the pump do what follows from it."""
        with self:
            self._has_work = True
            return invoke(call, target, *arguments, self.driver.now_ps())


@functools.cache
def compile_all() -> None:
    """Compile the pump and the NIC's calls, or load them from the cache."""
    stopped, descriptor, nic = allocate(pump.Pump), allocate(libc.PollFd), allocate(Nic)
    stopped["stopping"], stopped["descriptors"] = True, address_of(descriptor)
    pump.run(address_of(stopped))
    invoke(Call.NEXT_TIME, address_of(nic))


@functools.cache
def shared_driver() -> Driver:
    return Driver()


os.register_at_fork(after_in_child=shared_driver.cache_clear)
