"""The compiled loop that moves the frames of all switches in a process. It never takes the GIL."""

from typing import Any

import numpy as np

from ttp_native import libc
from ttp_native.jit import entry_point, inline, kernel
from ttp_native.memory import copy, record, record_address, record_at
from ttp_switch import datapath, frames, queues
from ttp_switch.frames import frame_at
from ttp_switch.live import mailbox, pcap, wire
from ttp_switch.live.wire import MAX_BATCH, wire_at
from ttp_switch.records import NEVER, PORT_COUNT, switch_at

MAX_FRAME_BYTES = 16384
MAX_INTERFACES = 4096
_ARRIVALS_PER_ROUND = 64
_LONGEST_SLEEP_NS = 3600 * 10**9
_LETTER_BYTES = mailbox.LETTER.itemsize

# A port of a live switch. Captures and inputs are the addresses of pcap records, or 0.
LANE = record(
    node=np.int64,
    number=np.int64,
    next_waiting=np.int64,
    is_waiting=np.bool_,
    is_cpu=np.bool_,
    link=wire.LINK_ADDRESS,
    capture_in=np.int64,
    capture_out=np.int64,
    input=np.int64,
)
NODE = record(switch=np.int64, digests_announced=np.int64, lanes=(LANE, PORT_COUNT))  # no pipeline: 0
LOOP = record(
    mutex=libc.Mutex,
    turnstile=libc.Mutex,  # whoever waits for the mutex holds this, so that the other cannot starve it
    running=np.int64,
    start_ns=np.int64,
    start_epoch_us=np.int64,
    now_ps=np.int64,
    pool=np.int64,
    wire=np.int64,  # 0 until a switch has an interface
    waiting=np.int64,  # the first of a list of lanes that hold frames
    next_due_ps=np.int64,
    unsent=np.int64,  # the first of a list of frames that are in the wire's batch
    unflushed=np.bool_,
    refused_frames=np.int64,  # too long, or no memory was left
    to_python=mailbox.MAILBOX,  # frames for the CPU port, and empty letters that say "look at this switch"
    from_python=mailbox.MAILBOX,
    python_bell=np.int64,  # an eventfd
    polled=(libc.PollFd, 2),  # the loop's own eventfd, and the wire
    scratch=libc.Timespec,
    interface_count=np.int64,
    input_count=np.int64,
    capture_count=np.int64,
    interfaces=(np.int64, MAX_INTERFACES),  # ascending
    interface_lanes=(np.int64, MAX_INTERFACES),
    input_lanes=(np.int64, MAX_INTERFACES),
    captures=(np.int64, 2 * MAX_INTERFACES),
)
lane_at, node_at, loop_at = record_at(LANE), record_at(NODE), record_at(LOOP)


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
        arrivals = _admit_letters(loop) + _admit_from_wire(loop) + _admit_from_files(loop)
        next_due_ps = loop.next_due_ps
        libc.unlock(record_address(loop.mutex))
        if loop.unsent:
            wire.send_batch(wire_at(loop.wire))
        elif running and not arrivals:
            _sleep(loop, next_due_ps)
    _flush_captures(loop)


@inline
def _lock(loop: Any) -> None:
    libc.lock(record_address(loop.turnstile))
    libc.lock(record_address(loop.mutex))
    libc.unlock(record_address(loop.turnstile))


@kernel
def _sleep(loop: Any, until_ps: int) -> None:
    _flush_captures(loop)
    timeout_ns = until_ps // 1000 + 1 - (libc.monotonic_ns(loop.scratch) - loop.start_ns)
    if timeout_ns > 0:
        libc.poll(record_address(loop.polled[0]), 2, min(timeout_ns, _LONGEST_SLEEP_NS), loop.scratch)
        if loop.polled[0].returned_events:
            libc.read(loop.polled[0].fd, record_address(loop.scratch), 8)


@kernel
def _admit_from_wire(loop: Any) -> int:
    count = 0
    while loop.wire and count < _ARRIVALS_PER_ROUND:
        address = wire.next_arrival(wire_at(loop.wire))
        if not address:
            break
        count += 1
        slot = wire.slot_at(address)
        lane = _lane_of(loop, slot.source.interface)
        frame = frames.take(loop.pool) if lane else 0
        target, room = (frame_at(frame).data, MAX_FRAME_BYTES) if frame else (0, 0)
        length = wire.take_arrival(wire_at(loop.wire), slot, target, room)
        if length:
            _admit(loop, lane_at(lane), frame, length)
        elif lane:
            loop.refused_frames += 1
            if frame:
                frames.give(frame)
    return count


@inline
def _lane_of(loop: Any, interface: int) -> int:
    low, high = 0, loop.interface_count
    while low < high:
        middle = (low + high) >> 1
        if loop.interfaces[middle] < interface:
            low = middle + 1
        else:
            high = middle
    found = low < loop.interface_count and loop.interfaces[low] == interface
    return int(loop.interface_lanes[low]) if found else 0


@kernel
def _admit_from_files(loop: Any) -> int:
    """In the order of their timestamps, and as fast as can be, as BMv2 does."""
    for count in range(_ARRIVALS_PER_ROUND):
        first, first_ns = 0, pcap.ENDED
        for index in range(loop.input_count):
            time_ns = pcap.reader_at(lane_at(loop.input_lanes[index]).input).time_ns
            if time_ns < first_ns:
                first, first_ns = loop.input_lanes[index], time_ns
        if not first:
            return count
        reader = pcap.reader_at(lane_at(first).input)
        if reader.length:
            _admit_copy(loop, lane_at(first), reader.data, reader.length)
        pcap.advance(reader)
        if reader.time_ns == pcap.ENDED:
            _tell_python(loop, first, first, 0)
    return _ARRIVALS_PER_ROUND


@kernel
def _admit_letters(loop: Any) -> int:
    position = count = 0
    while position < loop.from_python.used:
        address = loop.from_python.buffer + position
        letter = mailbox.letter_at(address)
        _admit_copy(loop, lane_at(letter.lane), address + _LETTER_BYTES, letter.length)
        position += mailbox.letter_bytes(letter.length)
        count += 1
    loop.from_python.used = 0
    return count


@kernel
def _admit_copy(loop: Any, lane: Any, data: int, length: int) -> None:
    frame = frames.take(loop.pool) if length <= MAX_FRAME_BYTES else 0
    if frame:
        copy(frame_at(frame).data, data, length)
        _admit(loop, lane, frame, length)
    else:
        loop.refused_frames += 1


@kernel
def _admit(loop: Any, lane: Any, frame: int, length: int) -> None:
    state, node = frame_at(frame), node_at(lane.node)
    state.held = state.length = length
    state.kind = 0
    if lane.capture_in:
        _capture(loop, lane.capture_in, state)
    if node.switch:
        datapath.receive(node.switch, frame, lane.number, loop.now_ps)
        # At once, so that a port with no rate shows no queue merely because frames come in batches.
        _serve_woken(loop, node)
    else:
        frames.give(frame)


@kernel
def _serve_waiting(loop: Any) -> None:
    address, loop.waiting, loop.next_due_ps = loop.waiting, 0, NEVER
    while address:
        lane = lane_at(address)
        address, lane.is_waiting = lane.next_waiting, False
        node = node_at(lane.node)
        if node.switch:
            _serve(loop, lane, node.switch)
            _serve_woken(loop, node)


@kernel
def _serve_woken(loop: Any, node: Any) -> None:
    port = queues.take_woken(node.switch)
    while port >= 0:
        _serve(loop, node.lanes[port], node.switch)
        port = queues.take_woken(node.switch)
    made = switch_at(node.switch).digests_made
    if made != node.digests_announced and _tell_python(loop, record_address(node.lanes[0]), node.switch, 0):
        node.digests_announced = made


@kernel
def _serve(loop: Any, lane: Any, switch: int) -> None:
    """Send what is due from one port, and note when more will be."""
    while True:
        due_ps = queues.ready_ps(switch, lane.number)
        if due_ps > loop.now_ps or (lane.link.interface != 0 and wire_at(loop.wire).batched == MAX_BATCH):
            break
        frame = datapath.dequeue(switch, lane.number, loop.now_ps)
        if frame:
            _emit(loop, lane, frame)
    if due_ps != NEVER:
        loop.next_due_ps = min(loop.next_due_ps, due_ps)
        if not lane.is_waiting:
            lane.is_waiting, lane.next_waiting = True, loop.waiting
            loop.waiting = record_address(lane)


@inline
def _emit(loop: Any, lane: Any, frame: int) -> None:
    state = frame_at(frame)
    if lane.capture_out:
        _capture(loop, lane.capture_out, state)
    if lane.link.interface:
        wire.add_to_batch(wire_at(loop.wire), lane.link, state.data, state.held)
        state.next, loop.unsent = loop.unsent, frame
        return
    if lane.is_cpu and state.held and not _tell_python(loop, record_address(lane), state.data, state.held):
        loop.refused_frames += 1
    frames.give(frame)


@inline
def _release_sent(loop: Any) -> None:
    while loop.unsent:
        frame = loop.unsent
        loop.unsent = frame_at(frame).next
        frames.give(frame)


@kernel
def _tell_python(loop: Any, lane: int, data: int, length: int) -> bool:
    if not loop.to_python.used:
        loop.scratch.seconds = 1
        libc.write(loop.python_bell, record_address(loop.scratch), 8)
    return mailbox.post(loop.to_python, lane, data, length)


@inline
def _capture(loop: Any, writer: int, frame: Any) -> None:
    time_us = loop.start_epoch_us + loop.now_ps // 1_000_000
    pcap.append(pcap.writer_at(writer), frame.data, frame.held, time_us)
    loop.unflushed = True


@kernel
def _flush_captures(loop: Any) -> None:
    if loop.unflushed:
        loop.unflushed = False
        for index in range(loop.capture_count):
            pcap.flush(pcap.writer_at(loop.captures[index]))
