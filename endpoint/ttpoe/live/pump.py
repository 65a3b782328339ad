"""The compiled loop that moves frames between sockets and NICs. It never needs the GIL."""

from typing import Annotated

from ttp_native import libc
from ttp_native.jit import entry_point, inline, kernel
from ttp_native.memory import Array, Record, record_address
from ttpoe.core import api
from ttpoe.core.records import MAX_PLANES, NEVER, REPLY_SLOTS, Nic, header_at, host_at, nic_at
from ttpoe.live import batches
from ttpoe.wire import Opcode

MAX_PORTS = 1024
#: Passes are at least this far apart, so that a busy loop wakes for batches and not for every frame.
BATCHING_NS = 200_000
#: On a cable with shorter frame times, the processor is the limit. Its passes don't wait, and a batch of a
#: link's frames gets one ACK.
FAST_FRAME_PS = 20 * 10**6

_LONGEST_SLEEP_NS = 60 * 10**9
_POLLIN = 1
#: One port's turn ends after this many batches each way.
_BATCHES_PER_TURN = 8


class Port(Record):
    """A host, and a socket for each of its NICs. Whoever touches any of them holds the mutex."""

    mutex: libc.Mutex
    host: int
    sockets: Annotated[Array[int], MAX_PLANES]
    news_fd: int
    told: int
    is_tunnel: int
    sends_runs: int
    receives_runs: int


class Pump(Record):
    ports: int
    port_count: int
    descriptors: int  # one for `wake_fd`, then one for each socket
    wake_fd: int
    inbound: int  # a Batch
    outbound: int
    origin_ns: int
    stopping: int
    one: int  # what an eventfd is given
    sink: int  # where one is read to
    time: libc.Timespec


_pump_at, _port_at, _descriptor_at = Pump.accessor(), Port.accessor(), libc.PollFd.accessor()
_batch_at = batches.Batch.accessor()
_ONE, _SINK = Pump.offset_of("one"), Pump.offset_of("sink")


@inline
def _now_ps(pump: Pump) -> int:
    return (libc.monotonic_ns(pump.time) - pump.origin_ns) * 1000


@inline
def _merge_acks(nic: Nic) -> None:
    """An ACK is cumulative, so the newest takes the place of one just before it that says nothing else."""
    earlier = header_at(nic.replies, (nic.reply_first + nic.reply_count - 2) % REPLY_SLOTS)
    newest = header_at(nic.replies, (nic.reply_first + nic.reply_count - 1) % REPLY_SLOTS)
    if (
        earlier.opcode == newest.opcode == Opcode.ACK.value
        and (earlier.mac, earlier.ip, earlier.vc, earlier.lane)
        == (newest.mac, newest.ip, newest.vc, newest.lane)
        and earlier.congestion == newest.congestion == 0
        and earlier.rxid + 1 == newest.rxid
    ):
        earlier.txid, earlier.rxid = newest.txid, newest.rxid
        nic.reply_count -= 1


@kernel
def _receive(pump: Pump, port: Port, address: int, socket: int) -> bool:
    """Take a batch, and tell whether it was full."""
    nic, batch = nic_at(address), _batch_at(pump.inbound)
    count, is_full = batches.receive(batch, socket, port.receives_runs)
    now_ps, is_fast = _now_ps(pump), nic.frame_ps < FAST_FRAME_PS
    for index in range(count):
        start, size, frame_bytes = batches.received(batch, index)
        for offset in range(0, size, frame_bytes):
            link = api.receive(address, start + offset, min(frame_bytes, size - offset), now_ps)
            if is_fast and link != 0 and nic.header.signed and nic.reply_count > 1:
                _merge_acks(nic)
    return is_full


@kernel
def _transmit(pump: Pump, port: Port, nic: int, socket: int) -> bool:
    """Send a batch, and tell whether it was full."""
    now_ps, batch = _now_ps(pump), _batch_at(pump.outbound)
    while not batches.is_full(batch):
        size = api.transmit(nic, batch.frames + batch.used_bytes, now_ps)
        if size == 0:
            break
        batches.add(batch, size, port.is_tunnel, port.sends_runs)
    was_full = batches.is_full(batch)
    if not batches.send(batch, socket):
        port.sends_runs = False
    return was_full


@kernel
def _serve(pump: Pump, port: Port, first_descriptor: int, now_ps: int) -> None:
    host = host_at(port.host)
    for plane in range(host.planes):
        nic, socket = host.nics[plane], port.sockets[plane]
        descriptor = _descriptor_at(pump.descriptors, first_descriptor + plane)
        descriptor.fd, descriptor.events = socket, _POLLIN
        can_receive = descriptor.returned_events != 0
        can_transmit = api.next_time(nic) <= now_ps
        for _ in range(_BATCHES_PER_TURN):
            if not (can_receive or can_transmit):
                break
            can_receive = can_receive and _receive(pump, port, nic, socket)
            can_transmit = _transmit(pump, port, nic, socket)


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
        count, due_ps, start_ps, is_fast = 1, NEVER, _now_ps(pump), False
        for index in range(pump.port_count):
            port = _port_at(pump.ports, index)
            libc.lock(record_address(port.mutex))
            if port.host != 0:
                _serve(pump, port, count, start_ps)
                due_ps = min(due_ps, _report(pump, port))
                count += host_at(port.host).planes
                is_fast |= nic_at(host_at(port.host).nics[0]).frame_ps < FAST_FRAME_PS
            libc.unlock(record_address(port.mutex))
        rest_ns = BATCHING_NS - (_now_ps(pump) - start_ps) // 1000
        if rest_ns > 0 and not is_fast:
            libc.poll(0, 0, rest_ns, pump.time)
        sleep_ns = min(max((due_ps - _now_ps(pump)) // 1000 + 1, 0), _LONGEST_SLEEP_NS)
        libc.poll(pump.descriptors, count, sleep_ns, pump.time)
        if waker.returned_events:
            libc.read(pump.wake_fd, address + _SINK, 8)
