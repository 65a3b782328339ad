"""The compiled loop that moves frames between sockets and NICs. It never needs the GIL."""

from typing import Annotated

from ttp_native import libc
from ttp_native.jit import entry_point, inline, kernel
from ttp_native.memory import Array, Record, record_address
from ttpoe.core import api
from ttpoe.core.records import MAX_PLANES, NEVER, host_at, nic_at
from ttpoe.wire import ETHERNET_BYTES, MAX_PAYLOAD_BYTES, host_mtu

MAX_PORTS = 1024
BATCH = 64
FRAME_ROOM = ETHERNET_BYTES + host_mtu(MAX_PAYLOAD_BYTES) + 40  # with IPv4's options
#: Passes are at least this far apart, so that a busy loop wakes for batches and not for every frame.
BATCHING_NS = 200_000

_LONGEST_SLEEP_NS = 60 * 10**9
_POLLIN = 1
_MSG_DONTWAIT = 0x40
_MSG_NOSIGNAL = 0x4000
#: One port's turn ends after this many batches each way.
_BATCHES_PER_TURN = 8


class Port(Record):
    """A host, and a socket for each of its NICs. Whoever touches any of them holds the mutex."""

    mutex: libc.Mutex
    host: int
    sockets: Annotated[Array[int], MAX_PLANES]
    news_fd: int
    told: int


class Pump(Record):
    ports: int
    port_count: int
    descriptors: int  # one for `wake_fd`, then one for each socket
    wake_fd: int
    inbound: int  # BATCH MmsgHdr records, each with one buffer
    outbound: int
    origin_ns: int
    stopping: int
    one: int  # what an eventfd is given
    sink: int  # where one is read to
    time: libc.Timespec


_pump_at, _port_at, _descriptor_at = Pump.accessor(), Port.accessor(), libc.PollFd.accessor()
_header_at, _vector_at = libc.MmsgHdr.accessor(), libc.IoVec.accessor()
_ONE, _SINK = Pump.offset_of("one"), Pump.offset_of("sink")


@inline
def _now_ps(pump: Pump) -> int:
    return (libc.monotonic_ns(pump.time) - pump.origin_ns) * 1000


@kernel
def _receive(pump: Pump, nic: int, socket: int) -> None:
    for _ in range(_BATCHES_PER_TURN):
        count = libc.recvmmsg(socket, pump.inbound, BATCH, _MSG_DONTWAIT, 0)
        now_ps = _now_ps(pump)
        for index in range(count):
            header = _header_at(pump.inbound, index)
            api.receive(nic, _vector_at(header.vector).base, header.transferred & 0xFFFF, now_ps)
        if count < BATCH:
            return


@kernel
def _transmit(pump: Pump, nic: int, socket: int) -> None:
    for _ in range(_BATCHES_PER_TURN):
        now_ps, count = _now_ps(pump), 0
        while count < BATCH:
            vector = _vector_at(_header_at(pump.outbound, count).vector)
            vector.size = api.transmit(nic, vector.base, now_ps)
            if vector.size == 0:
                break
            count += 1
        done = 0
        while done < count:
            first = record_address(_header_at(pump.outbound, done))
            # A frame that the kernel won't take, because the cable is down or lossy, is a lost frame.
            done += max(libc.sendmmsg(socket, first, count - done, _MSG_DONTWAIT | _MSG_NOSIGNAL), 1)
        if count < BATCH:
            return


@kernel
def _serve(pump: Pump, port: Port, first_descriptor: int, now_ps: int) -> None:
    host = host_at(port.host)
    for plane in range(host.planes):
        nic, socket = host.nics[plane], port.sockets[plane]
        descriptor = _descriptor_at(pump.descriptors, first_descriptor + plane)
        descriptor.fd, descriptor.events = socket, _POLLIN
        if descriptor.returned_events:
            _receive(pump, nic, socket)
        if descriptor.returned_events or api.next_time(nic) <= now_ps:
            _transmit(pump, nic, socket)


@kernel
def _report(pump: Pump, port: Port) -> int:
    """Wake Python for any news, and tell when the port needs its next turn. One NIC can give another work."""
    host = host_at(port.host)
    news, due_ps = host.arrival_count, NEVER
    for plane in range(host.planes):
        nic = nic_at(host.nics[plane])
        news |= nic.finished.first | nic.changed.first | nic.refused_gateway
        due_ps = min(due_ps, api.next_time(host.nics[plane]))
    if news and not port.told:
        port.told = True
        libc.write(port.news_fd, record_address(pump) + _ONE, 8)
    return due_ps


@entry_point
def run(address: int) -> None:
    """Serve all ports until `stopping` is set."""
    pump = _pump_at(address)
    waker = _descriptor_at(pump.descriptors)
    waker.fd, waker.events = pump.wake_fd, _POLLIN
    while not pump.stopping:
        count, due_ps, start_ps = 1, NEVER, _now_ps(pump)
        for index in range(pump.port_count):
            port = _port_at(pump.ports, index)
            libc.lock(record_address(port.mutex))
            if port.host != 0:
                _serve(pump, port, count, start_ps)
                due_ps = min(due_ps, _report(pump, port))
                count += host_at(port.host).planes
            libc.unlock(record_address(port.mutex))
        rest_ns = BATCHING_NS - (_now_ps(pump) - start_ps) // 1000
        if rest_ns > 0:
            libc.poll(0, 0, rest_ns, pump.time)
        sleep_ns = min(max((due_ps - _now_ps(pump)) // 1000 + 1, 0), _LONGEST_SLEEP_NS)
        libc.poll(pump.descriptors, count, sleep_ns, pump.time)
        if waker.returned_events:
            libc.read(pump.wake_fd, address + _SINK, 8)
