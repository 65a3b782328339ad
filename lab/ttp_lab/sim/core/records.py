"""The engine's records. Times are picoseconds; a field that names a record is its address."""

from typing import Annotated, Any

from ttp_native.memory import I16, I32, U8, U16, Array, Record
from ttpoe.core.records import Write

#: An event's time and its source share 63 bits.
SOURCE_BITS = 9
HORIZON_PS = (1 << 63 - SOURCE_BITS) - 1
CERTAIN = 1 << 32  # as a chance of loss

# A frame's `kind`. A link layer uses the higher bits while the frame is on a cable.
OTHER, PAYLOAD = 0, 1
# A frame's tags.
FLOW_TAG = 0
OFFSET_TAG = 1  # where in its flow a PAYLOAD's bytes lie
TRIP_TAG = 2  # its sender's tenant, above a count of the cables it has crossed
NEXT_ARRIVAL_TAG = 3  # when the frame behind it on the cable arrives
TENANT_SHIFT = 32
HOPS_MASK = (1 << TENANT_SHIFT) - 1

# The kinds of notice in a host's heap. The first three are of a flow inside a server.
LANDING, LANDED, CONFIRMED, MESSAGE_ACKED, MESSAGE_RECEIVED, COMPUTED, BEGIN, RANK_FINISHED = range(8)
KIND_BITS, INDEX_BITS = 3, 32


def notice(kind: int, job: int, index: Any) -> Any:
    """A Start's code for news of a flow, an operation or a rank. It is negative."""
    return ~((job << INDEX_BITS | index) << KIND_BITS | kind)


class Report(Record):
    """What a partition tells the others after a window. It has two cache lines to itself."""

    meetings: int  # how often its thread has come to wait for the others
    threads: int  # that run the partitions; only the first tells this
    due_ps: int
    stop_ps: int
    turns: int
    pending: int
    last_event_ps: int
    wants_python: bool
    padding: Annotated[Array[int], 8]


class World(Record):
    """One for each partition of the nodes. Between calls, the first speaks for all."""

    padding: Annotated[Array[int], 8]
    report: Report
    total: Report  # of all partitions
    partition: int
    thread: int
    mailboxes: int  # one for each partition that it sends to
    members: int  # the addresses of its nodes
    member_count: int
    due: int  # each member's first event, side by side for scanning
    turns: int  # that its nodes took in the last window
    pool: int
    long_pool: int  # for the few frames whose payload is stored
    scratch: int  # room for one frame
    tapped: int  # Tapped records for Python, each followed by its bytes
    tapped_bytes: int
    pending: int  # starts to come, and flows under way
    last_event_ps: int  # of any flow
    # Counts, which Python takes from all partitions.
    most_hops: int
    untapped_frames: int  # there was no room for them
    lost_letters: int  # likewise
    wrong_frames: int  # delivered twice, out of order or to the wrong link
    foreign_frames: int  # reached another tenant's host
    # From here on, the others are given a copy of the first's at each call.
    now_ps: int  # all that is earlier has happened
    stop_ps: int
    lookahead_ps: int  # no node can affect another sooner
    partitions: int
    partition_count: int
    data_offset: int
    cpu_port: int
    nodes: int
    node_count: int
    flows: int
    first_waiter: int  # `Flows.waiters`
    waiters: int
    needs: int  # how many events each flow still waits for
    placements: int
    scale_up_byte_ps: float
    scale_up_trip_ps: int
    tapped_room: int
    writes: bool  # flows are remote writes, not bytes on one TTP link


class Mailbox(Record):
    letters: int  # from the C library's heap
    used_bytes: int
    room_bytes: int
    padding: Annotated[Array[int], 13]


class Letter(Record):
    """A Start for a host. Or a frame for an End, and then the frame's record and bytes follow."""

    to: int
    time_ps: int
    code: int  # the Start's; or how far behind the frame's record its bytes lay
    size: I32
    is_long: bool


class Node(Record):
    """A switch or a host."""

    switch: int  # 0 for a host
    event_queue: int
    sources: int  # the event queue's size
    due: int
    ends: int  # by port number; number 0 is a switch's CPU port
    end_count: int
    tenant: int
    partition: int
    starts: int  # a heap of Start
    start_count: int
    run: int  # a function of (world, node, limit) that handles its events in the engine's place; or 0
    station: int  # for that function
    scale_up_out_ps: int  # when its link inside its server is free to send
    scale_up_in_ps: int


class End(Record):
    """A port: the frames on their way to it, and what becomes of those it sends."""

    first: int
    last: int
    node: int
    peer: int
    delay_ps: int
    nic: int
    sent_bytes: int  # of a host; a switch counts its own
    number: I16
    port: I16  # the same, but for the CPU port
    is_plain: bool  # it has no loss and no tap
    is_tapped: bool
    is_absorbed: bool  # frames go no further than the tap
    peer_partition: U8
    # The second cache line is for ends that are not plain.
    loss: int
    random: int
    lost_frames: Annotated[Array[int], 4]  # by kind
    index: int
    padding: int


class Tapped(Record):
    arrival_ps: int
    end: I32
    held: U16
    length: U16


class Flow(Record):
    """The message comes first, so that a flow and its message have one address."""

    message: Write
    size_bytes: int
    received_bytes: int
    offset_sum: int  # of the chunks that have arrived
    link: int
    source: int  # the End that sends it
    destination: int  # and the one that receives it
    vc: int
    delay_ps: int
    latency: int
    is_inside: bool  # its hosts share a server
    # Of a job's message.
    is_summed: bool  # its bytes are among those that its whole has received
    job: U16
    round: I32
    whole: int  # 0 for a flow that is no message
    op: int
    peer_op: int
    next_spare: I32
    # Of a flow that sums up such messages.
    under_way: I32
    busy_ps: int
    since_ps: int  # when it last became busy. Of a message inside a server, when its first bit arrives.


class Placement(Record):
    """A job in the engine."""

    job: int
    seats: int
    first_flow: int
    finished: int  # ranks, in this iteration


class Seat(Record):
    """A rank's host, and its pool of messages. These are indexes of flows."""

    node: int
    spare: int  # 0 for none
    fresh: int


class Start(Record):
    """`code` is twice a flow's index if one event that it waits for has happened; one more if it starts.

    Otherwise it is a `notice`.
    """

    time_ps: int
    code: int


class Column(Record):
    """Integers side by side. Kernels check no bounds, so it is as long as the array at its address."""

    items: Annotated[Array[int], 1]


class PortReading(Record):
    queue_frames: int
    sent_bytes: int
    dropped_frames: int


world_at = World.accessor()
mailbox_at = Mailbox.accessor()
letter_at = Letter.accessor()
node_at = Node.accessor()
end_at = End.accessor()
tapped_at = Tapped.accessor()
flow_at = Flow.accessor()
placement_at = Placement.accessor()
seat_at = Seat.accessor()
start_at = Start.accessor()
column_at = Column.accessor()
port_reading_at = PortReading.accessor()

END_BYTES, TAPPED_BYTES, LETTER_BYTES = End.itemsize, Tapped.itemsize, Letter.itemsize
