"""The receiving end: each frame goes straight to its place, and one ACK names several."""

from ttp_lab.sim.any_order.records import ASKS_FOR_ACK, Connection, Host
from ttp_native.jit import inline
from ttp_native.memory import load8, store8, store_be32
from ttpoe.core.framing import id_distance
from ttpoe.core.records import Header
from ttpoe.wire import ECHO, MARKED, Opcode


@inline
def on_payload(host: Host, connection: Connection, header: Header) -> tuple[bool, bool]:
    """Whether its bytes are new, and whether an ACK is due."""
    sink, is_marked = connection.sink, header.congestion & MARKED != 0
    number = sink.expected + id_distance(header.txid, sink.expected)
    is_new = number >= sink.expected and load8(sink.arrived + (number & connection.mask)) == 0
    later = id_distance(header.rxid, sink.stamp)
    sink.stamp += max(later, 0)
    host.reordered_frames += later < 0
    host.marked_frames += is_marked
    if is_new:
        host.delivered_frames += 1
        store8(sink.arrived + (number & connection.mask), 1)
        while load8(sink.arrived + (sink.expected & connection.mask)):
            store8(sink.arrived + (sink.expected & connection.mask), 0)
            sink.expected += 1
    sink.listed[sink.listed_count] = number
    sink.listed_count += 1
    # The sender also waits for the frames that the asking one overtook.
    if header.reserved == ASKS_FOR_ACK:
        sink.asked = max(sink.asked, number + 1)
    return is_new, is_marked or not is_new or number < sink.asked or sink.listed_count == host.frames_per_ack


@inline
def turn_into_ack(connection: Connection, header: Header) -> None:
    """It keeps the PAYLOAD's entropy, and returns its stamp."""
    header.opcode, header.txid, header.rxid = Opcode.ACK.value, header.rxid, connection.sink.expected - 1
    header.congestion, header.reserved = ECHO if header.congestion & MARKED else 0, 0
    header.size = 4 * connection.sink.listed_count


@inline
def write_list(connection: Connection, target: int) -> None:
    for place in range(connection.sink.listed_count):
        store_be32(target + 4 * place, connection.sink.listed[place])
    connection.sink.listed_count = 0
