"""The sending end: a window of frames, of which only those that are lost are sent again."""

from ttp_lab.dependencies import ACKED
from ttp_lab.sim.any_order import nscc
from ttp_lab.sim.any_order.records import (
    ASKS_FOR_ACK,
    NEXT_BUSY,
    NEXT_READY,
    Connection,
    Fate,
    Host,
    Sent,
    connection_at,
    sent_at,
)
from ttp_lab.sim.core import starts
from ttp_lab.sim.core.records import Flow, Node, World, flow_at
from ttp_native.jit import inline, kernel
from ttp_native.memory import load_be32, record_address
from ttpoe.core.framing import id_distance
from ttpoe.core.queues import NEXT_MESSAGE, pop, push
from ttpoe.core.records import ID_MASK, NEVER, Failure, Header
from ttpoe.latency import count_latency
from ttpoe.wire import ECHO, Opcode

# The turns that an entropy misses.
_MARK_PENALTY, _TRIM_PENALTY, _MOST_PENALTY = 1, 4, 15
_TICKS_PER_TIMEOUT = 8
#: The first repeats don't back off, because each tries another path.
_PROMPT_TRIES, _LEAST_TRIES = 8, 32


@inline
def _sent(connection: Connection, number: int) -> Sent:
    return sent_at(connection.sent, number & connection.mask)


@inline
def _size_bytes(host: Host, flow: Flow, number: int) -> int:
    return min(host.payload_bytes, flow.size_bytes - (number - flow.message.first_frame) * host.payload_bytes)


@inline
def can_send(connection: Connection) -> bool:
    has_new = connection.messages.first != 0 and connection.next - connection.acked <= connection.mask
    has_room = connection.must_ask or connection.in_flight + 1 <= connection.window.size
    return (has_new or connection.lost > 0) and has_room


@kernel
def schedule(host: Host, connection: Connection) -> None:
    if can_send(connection):
        push(host.ready[connection.rank], record_address(connection), NEXT_READY)


@kernel
def _finish(world: World, node: Node, flow: Flow, failure: int, now_ps: int) -> None:
    flow.message.end_ps, flow.message.failure = now_ps, failure
    if not failure:
        starts.fire(world, node, flow, ACKED, now_ps)
    starts.settle(world, now_ps)


@kernel
def post(world: World, node: Node, host: Host, flow: Flow, now_ps: int) -> None:
    connection, message = connection_at(flow.link), flow.message
    message.start_ps, message.first_frame = now_ps, -1
    message.done_bytes = message.longest_stall_ps = message.end_ps = message.failure = message.next = 0
    if connection.has_failed:
        _finish(world, node, flow, Failure.UNREACHABLE.value, now_ps)
        return
    if connection.acked == connection.next and not connection.messages.first:
        if connection.window.size == 0 or now_ps - connection.progress_ps > host.timeout_ps:
            nscc.start(host, connection.window, now_ps)
        connection.progress_ps = now_ps
    push(connection.messages, record_address(flow), NEXT_MESSAGE)
    schedule(host, connection)


@inline
def _next_number(host: Host, connection: Connection) -> int:
    """Lost frames go first."""
    if connection.lost:
        number = max(connection.first_lost, connection.acked)
        while _sent(connection, number).fate != Fate.LOST.value:
            number += 1
        connection.lost, connection.first_lost = connection.lost - 1, number + 1
        host.replayed_frames += 1
        return number
    number, flow = connection.next, flow_at(connection.messages.first)
    _sent(connection, number).flow = connection.messages.first
    connection.next += 1
    if flow.message.first_frame < 0:
        flow.message.first_frame = number
    if (connection.next - flow.message.first_frame) * host.payload_bytes >= flow.size_bytes:
        pop(connection.messages, NEXT_MESSAGE)
    return number


@inline
def _next_entropy(host: Host, connection: Connection) -> int:
    """They take turns. One that met congestion sits some out."""
    for _ in range(host.entropies):
        connection.entropy = (connection.entropy + 1) % host.entropies
        if connection.penalties[connection.entropy] == 0:
            break
        connection.penalties[connection.entropy] -= 1
    return connection.entropy


@inline
def _penalise(connection: Connection, sent: Sent, turns: int) -> None:
    connection.penalties[sent.entropy] = min(connection.penalties[sent.entropy] + turns, _MOST_PENALTY)


@kernel
def fill_header(host: Host, connection: Connection, header: Header, now_ps: int) -> int:
    """For the next frame of a connection that can send. Gives its flow."""
    is_replay, message = connection.lost > 0, connection.messages.first
    number = _next_number(host, connection)
    sent = _sent(connection, number)
    connection.stamp += 1
    connection.in_flight += 1
    sent.sent_ps, sent.stamp, sent.fate = now_ps, connection.stamp, Fate.IN_FLIGHT.value
    sent.entropy = _next_entropy(host, connection)
    header.vc, header.opcode = connection.vc, Opcode.PAYLOAD.value
    header.lane, header.congestion = sent.entropy + 1 if host.entropies else 0, 0
    header.txid, header.rxid, header.size = (
        number,
        connection.stamp,
        _size_bytes(host, flow_at(sent.flow), number),
    )
    connection.must_ask = False
    is_last = connection.messages.first != message or not can_send(connection)
    connection.must_ask = not (is_replay or is_last or number == 0)
    header.reserved = 0 if connection.must_ask else ASKS_FOR_ACK
    push(host.busy, record_address(connection), NEXT_BUSY)
    host.tick_ps = min(host.tick_ps, now_ps + host.timeout_ps)
    return sent.flow


@kernel
def _acknowledge(
    world: World, node: Node, host: Host, connection: Connection, number: int, now_ps: int
) -> int:
    """Gives 1 if that is news."""
    sent = _sent(connection, number)
    if not connection.acked <= number < connection.next or sent.fate == Fate.ACKED.value:
        return 0
    connection.in_flight -= sent.fate == Fate.IN_FLIGHT.value
    connection.lost -= sent.fate == Fate.LOST.value
    sent.fate = Fate.ACKED.value
    flow = flow_at(sent.flow)
    stall_ps = now_ps - max(connection.progress_ps, flow.message.start_ps)
    flow.message.longest_stall_ps = max(flow.message.longest_stall_ps, stall_ps)
    flow.message.done_bytes += _size_bytes(host, flow, number)
    if flow.message.done_bytes == flow.size_bytes:
        _finish(world, node, flow, Failure.NONE.value, now_ps)
    return 1


@inline
def _number_of(connection: Connection, wire_id: int) -> int:
    return connection.acked + id_distance(wire_id, connection.acked)


@inline
def _is_latest_copy(connection: Connection, number: int, stamp: int) -> bool:
    sent = _sent(connection, number)
    is_sent = connection.acked <= number < connection.next
    return is_sent and sent.fate == Fate.IN_FLIGHT.value and sent.stamp == stamp & ID_MASK


@kernel
def on_ack(
    world: World, node: Node, host: Host, connection: Connection, header: Header, listed: int, now_ps: int
) -> None:
    """It lists some frames, the one that brought it last, and gives the last of those that are all there."""
    count, is_marked, rtt_ps, frames = header.size // 4, header.congestion & ECHO != 0, 0, 0
    last = _number_of(connection, load_be32(listed + 4 * count - 4))
    if _is_latest_copy(connection, last, header.txid):
        sent = _sent(connection, last)
        rtt_ps = now_ps - sent.sent_ps
        count_latency(flow_at(sent.flow).latency, rtt_ps)
        _penalise(connection, sent, _MARK_PENALTY * is_marked)
        if _size_bytes(host, flow_at(sent.flow), last) < host.payload_bytes:
            rtt_ps = max(rtt_ps, connection.window.base_rtt_ps)  # a short frame crosses the switches sooner
    for place in range(count):
        number = _number_of(connection, load_be32(listed + 4 * place))
        frames += _acknowledge(world, node, host, connection, number, now_ps)
    for number in range(connection.acked, _number_of(connection, header.rxid) + 1):
        frames += _acknowledge(world, node, host, connection, number, now_ps)
    while connection.acked < connection.next and _sent(connection, connection.acked).fate == Fate.ACKED.value:
        connection.acked += 1
    if frames:
        connection.progress_ps = now_ps
        nscc.on_ack(host, connection.window, frames, is_marked, rtt_ps, connection.in_flight, now_ps)
    schedule(host, connection)


@kernel
def _lose(connection: Connection, number: int, penalty: int) -> None:
    _sent(connection, number).fate = Fate.LOST.value
    _penalise(connection, _sent(connection, number), penalty)
    connection.first_lost = min(connection.first_lost, number) if connection.lost else number
    connection.in_flight -= 1
    connection.lost += 1


@inline
def on_trim(host: Host, connection: Connection, header: Header, now_ps: int) -> None:
    number = _number_of(connection, header.rxid)
    if _is_latest_copy(connection, number, header.txid):
        nscc.on_trim(host, connection.window, connection.in_flight, now_ps)
        _lose(connection, number, _TRIM_PENALTY)
        schedule(host, connection)


@inline
def _give_up(world: World, node: Node, connection: Connection, now_ps: int) -> None:
    for number in range(connection.acked, connection.next):
        sent = _sent(connection, number)
        flow = flow_at(sent.flow)
        if sent.fate != Fate.ACKED.value and flow.message.end_ps == 0 and flow.message.next == 0:
            _finish(world, node, flow, Failure.UNREACHABLE.value, now_ps)
    while connection.messages.first:
        _finish(
            world, node, flow_at(pop(connection.messages, NEXT_MESSAGE)), Failure.UNREACHABLE.value, now_ps
        )
    connection.acked, connection.in_flight, connection.lost, connection.has_failed = (
        connection.next,
        0,
        0,
        True,
    )


@inline
def _timeout_ps(host: Host, connection: Connection, sent_ps: int) -> int:
    return max(
        host.timeout_ps,
        min((sent_ps - connection.progress_ps) // _PROMPT_TRIES, host.give_up_ps // _LEAST_TRIES),
    )


@kernel
def on_tick(world: World, node: Node, host: Host, now_ps: int) -> None:
    """Take the frames that have had no answer for a timeout as lost. Silence lengthens the timeout."""
    pause_ps = NEVER
    last, address = host.busy.last if host.busy.first else 0, 0
    while address != last:
        address = pop(host.busy, NEXT_BUSY)
        connection = connection_at(address)
        if connection.acked < connection.next and now_ps - connection.progress_ps > host.give_up_ps:
            _give_up(world, node, connection, now_ps)
        for number in range(connection.acked, connection.next):
            sent = _sent(connection, number)
            timeout_ps = _timeout_ps(host, connection, sent.sent_ps)
            if sent.fate == Fate.IN_FLIGHT.value and now_ps - sent.sent_ps >= timeout_ps:
                _lose(connection, number, _MOST_PENALTY)
                nscc.resize(connection.window, connection.window.size - 1)
        schedule(host, connection)
        if connection.in_flight:
            push(host.busy, address, NEXT_BUSY)
            pause_ps = min(pause_ps, _timeout_ps(host, connection, now_ps) // _TICKS_PER_TIMEOUT)
    host.tick_ps = now_ps + pause_ps if host.busy.first else NEVER
