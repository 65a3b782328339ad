"""The compiled loop that moves the frames of all switches in a process. It never takes the GIL."""

from typing import Annotated

from ttp_native import libc
from ttp_native.jit import entry_point, inline, kernel
from ttp_native.memory import Array, Record, copy, record_address
from ttp_switch import datapath, frames, queues
from ttp_switch.frames import Frame, frame_at
from ttp_switch.live import mailbox, pcap, wire
from ttp_switch.live.wire import MAX_BATCH, wire_at
from ttp_switch.records import NEVER, PORT_COUNT, switch_at

MAX_FRAME_BYTES = 16384
MAX_INTERFACES = 4096
_ARRIVALS_PER_ROUND = 64
#: A frame reaches the next hop when its last bit has left. A shorter wait than this is not worth a sleep.
_LEAST_HOLD_PS = 100 * 10**6
_LONGEST_SLEEP_NS = 3600 * 10**9


class LivePort(Record):
    """A port of a live switch. Captures and inputs are the addresses of pcap records, or 0."""

    node: int
    number: int
    next_waiting: int
    is_waiting: bool
    is_cpu: bool
    link: wire.LinkAddress
    capture_in: int
    capture_out: int
    input: int
    leaving: int  # the frame that is on its way out, until `left_ps`
    left_ps: int


class NodeRecord(Record):
    switch: int  # 0 without a pipeline
    digests_announced: int
    ports: Annotated[Array[LivePort], PORT_COUNT]


class Loop(Record):
    mutex: libc.Mutex
    turnstile: libc.Mutex  # whoever waits for the mutex holds this, so that the other cannot starve it
    running: int
    start_ns: int
    start_epoch_us: int
    now_ps: int
    pool: int
    wire: int  # 0 until a switch has an interface
    waiting: int  # the first of a list of ports that hold frames
    next_due_ps: int
    unsent: int  # the first of a list of frames that are in the wire's batch
    unflushed: bool
    refused_frames: int  # too long, or no memory was left
    to_python: mailbox.MailboxRecord  # frames for the CPU port; an empty one says "look at this switch"
    from_python: mailbox.MailboxRecord
    python_bell: int  # an eventfd
    polled: Annotated[Array[libc.PollFd], 2]  # the loop's own eventfd, and the wire
    scratch: libc.Timespec
    interface_count: int
    input_count: int
    capture_count: int
    interfaces: Annotated[Array[int], MAX_INTERFACES]  # ascending
    interface_ports: Annotated[Array[int], MAX_INTERFACES]
    input_ports: Annotated[Array[int], MAX_INTERFACES]
    captures: Annotated[Array[int], 2 * MAX_INTERFACES]


port_at, node_at, loop_at = LivePort.accessor(), NodeRecord.accessor(), Loop.accessor()


@entry_point
def run(address: int) -> None:
    """Forward until `running` is 0. On return, no frame is on its way in from Python or out to the wire."""
    loop = loop_at(address)
    running = True
    while running:
        _lock(loop)
        running = loop.running != 0
        _release_sent(loop)
        loop.now_ps = (libc.monotonic_ns(loop.scratch) - loop.start_ns) * 1000
        if loop.next_due_ps <= loop.now_ps:
            _serve_waiting(loop)
        arrivals = _admit_messages(loop) + _admit_from_wire(loop) + _admit_from_files(loop)
        next_due_ps = loop.next_due_ps
        libc.unlock(record_address(loop.mutex))
        if loop.unsent:
            wire.send_batch(wire_at(loop.wire))
        elif running and not arrivals:
            _sleep(loop, next_due_ps)
    _flush_captures(loop)


@inline
def _lock(loop: Loop) -> None:
    libc.lock(record_address(loop.turnstile))
    libc.lock(record_address(loop.mutex))
    libc.unlock(record_address(loop.turnstile))


@kernel
def _sleep(loop: Loop, until_ps: int) -> None:
    _flush_captures(loop)
    timeout_ns = until_ps // 1000 + 1 - (libc.monotonic_ns(loop.scratch) - loop.start_ns)
    if timeout_ns > 0:
        libc.poll(record_address(loop.polled[0]), 2, min(timeout_ns, _LONGEST_SLEEP_NS), loop.scratch)
        if loop.polled[0].returned_events:
            libc.read(loop.polled[0].fd, record_address(loop.scratch), 8)


@kernel
def _admit_from_wire(loop: Loop) -> int:
    count = 0
    while loop.wire and count < _ARRIVALS_PER_ROUND:
        address = wire.next_arrival(wire_at(loop.wire))
        if not address:
            break
        count += 1
        slot = wire.slot_at(address)
        port = _port_of(loop, slot.source.interface)
        frame = frames.take(loop.pool) if port else 0
        target, room = (frame_at(frame).data, MAX_FRAME_BYTES) if frame else (0, 0)
        length = wire.take_arrival(wire_at(loop.wire), slot, target, room)
        if length:
            _admit(loop, port_at(port), frame, length)
        elif port:
            loop.refused_frames += 1
            if frame:
                frames.give(frame)
    return count


@inline
def _port_of(loop: Loop, interface: int) -> int:
    low, high = 0, loop.interface_count
    while low < high:
        middle = (low + high) >> 1
        if loop.interfaces[middle] < interface:
            low = middle + 1
        else:
            high = middle
    found = low < loop.interface_count and loop.interfaces[low] == interface
    return loop.interface_ports[low] if found else 0


@kernel
def _admit_from_files(loop: Loop) -> int:
    """In the order of their timestamps, and as fast as can be, as BMv2 does."""
    for count in range(_ARRIVALS_PER_ROUND):
        first, first_ns = 0, pcap.ENDED
        for index in range(loop.input_count):
            time_ns = pcap.reader_at(port_at(loop.input_ports[index]).input).time_ns
            if time_ns < first_ns:
                first, first_ns = loop.input_ports[index], time_ns
        if not first:
            return count
        reader = pcap.reader_at(port_at(first).input)
        if reader.length:
            _admit_copy(loop, port_at(first), reader.data, reader.length)
        pcap.advance(reader)
        if reader.time_ns == pcap.ENDED:
            _tell_python(loop, first, first, 0)
    return _ARRIVALS_PER_ROUND


@kernel
def _admit_messages(loop: Loop) -> int:
    position = count = 0
    while position < loop.from_python.used:
        address = loop.from_python.buffer + position
        message = mailbox.message_at(address)
        _admit_copy(loop, port_at(message.port), address + mailbox.HEAD_BYTES, message.length)
        position += mailbox.message_bytes(message.length)
        count += 1
    loop.from_python.used = 0
    return count


@kernel
def _admit_copy(loop: Loop, port: LivePort, data: int, length: int) -> None:
    frame = frames.take(loop.pool) if length <= MAX_FRAME_BYTES else 0
    if frame:
        copy(frame_at(frame).data, data, length)
        _admit(loop, port, frame, length)
    else:
        loop.refused_frames += 1


@kernel
def _admit(loop: Loop, port: LivePort, frame: int, length: int) -> None:
    state, node = frame_at(frame), node_at(port.node)
    state.held = state.length = length
    state.kind = 0
    if port.capture_in:
        _capture(loop, port.capture_in, state)
    if node.switch:
        datapath.receive(node.switch, frame, port.number, loop.now_ps)
        # At once, so that a port with no rate shows no queue merely because frames come in batches.
        _serve_woken(loop, node)
    else:
        frames.give(frame)


@kernel
def _serve_waiting(loop: Loop) -> None:
    address, loop.waiting, loop.next_due_ps = loop.waiting, 0, NEVER
    while address:
        port = port_at(address)
        address, port.is_waiting = port.next_waiting, False
        node = node_at(port.node)
        if node.switch:
            _serve(loop, port, node.switch)
            _serve_woken(loop, node)
        elif port.leaving:
            frames.give(port.leaving)
            port.leaving = 0


@kernel
def _serve_woken(loop: Loop, node: NodeRecord) -> None:
    number = queues.take_woken(node.switch)
    while number >= 0:
        _serve(loop, node.ports[number], node.switch)
        number = queues.take_woken(node.switch)
    made = switch_at(node.switch).digests_made
    if made != node.digests_announced and _tell_python(loop, record_address(node.ports[0]), node.switch, 0):
        node.digests_announced = made


@kernel
def _serve(loop: Loop, port: LivePort, switch: int) -> None:
    """Send what is due from one port, and note when more will be."""
    while True:
        due_ps = port.left_ps if port.leaving else queues.ready_ps(switch, port.number)
        if due_ps > loop.now_ps or (port.link.interface != 0 and wire_at(loop.wire).batched == MAX_BATCH):
            break
        frame, port.leaving = port.leaving, 0
        if not frame:
            frame = datapath.dequeue(switch, port.number, loop.now_ps)
            port.left_ps = queues.free_ps(switch, port.number)
            if port.left_ps > loop.now_ps + _LEAST_HOLD_PS and not switch_at(switch).counts_packets:
                frame, port.leaving = 0, frame
        if frame:
            _emit(loop, port, frame)
    if due_ps != NEVER:
        loop.next_due_ps = min(loop.next_due_ps, due_ps)
        if not port.is_waiting:
            port.is_waiting, port.next_waiting = True, loop.waiting
            loop.waiting = record_address(port)


@inline
def _emit(loop: Loop, port: LivePort, frame: int) -> None:
    state = frame_at(frame)
    if port.capture_out:
        _capture(loop, port.capture_out, state)
    if port.link.interface:
        wire.add_to_batch(wire_at(loop.wire), port.link, state.data, state.held)
        state.next, loop.unsent = loop.unsent, frame
        return
    if port.is_cpu and state.held and not _tell_python(loop, record_address(port), state.data, state.held):
        loop.refused_frames += 1
    frames.give(frame)


@inline
def _release_sent(loop: Loop) -> None:
    while loop.unsent:
        frame = loop.unsent
        loop.unsent = frame_at(frame).next
        frames.give(frame)


@kernel
def _tell_python(loop: Loop, port: int, data: int, length: int) -> bool:
    if not loop.to_python.used:
        loop.scratch.seconds = 1
        libc.write(loop.python_bell, record_address(loop.scratch), 8)
    return mailbox.post(loop.to_python, port, data, length)


@inline
def _capture(loop: Loop, writer: int, frame: Frame) -> None:
    time_us = loop.start_epoch_us + loop.now_ps // 1_000_000
    pcap.append(pcap.writer_at(writer), frame.data, frame.held, time_us)
    loop.unflushed = True


@kernel
def _flush_captures(loop: Loop) -> None:
    if loop.unflushed:
        loop.unflushed = False
        for index in range(loop.capture_count):
            pcap.flush(pcap.writer_at(loop.captures[index]))
