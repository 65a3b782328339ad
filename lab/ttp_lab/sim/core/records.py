"""The engine's records. Times are picoseconds; a field that names a record is its address."""

from typing import Annotated

from ttp_native.memory import I16, I32, U16, Array, Record
from ttpoe.core.records import Write

#: An event's time and its source share 63 bits.
SOURCE_BITS = 9
HORIZON_PS = (1 << 63 - SOURCE_BITS) - 1
CERTAIN = 1 << 32  # as a chance of loss

# A frame's `kind`.
OTHER, PAYLOAD = 0, 1
# A frame's tags.
FLOW_TAG = 0
OFFSET_TAG = 1  # where in its flow a PAYLOAD's bytes lie
TRIP_TAG = 2  # its sender's tenant, above a count of the cables it has crossed
NEXT_ARRIVAL_TAG = 3  # when the frame behind it on the cable arrives
TENANT_SHIFT = 32
HOPS_MASK = (1 << TENANT_SHIFT) - 1


class World(Record):
    now_ps: int  # all that is earlier has happened
    stop_ps: int
    lookahead_ps: int  # no node can affect another sooner
    most_hops: int
    pool: int
    data_offset: int
    cpu_port: int
    nodes: int
    node_count: int
    due: int  # each node's first event, side by side for scanning
    flows: int
    first_waiter: int  # `Flows.waiters`
    waiters: int
    needs: int  # how many events each flow still waits for
    pending: int  # starts to come, and flows under way
    last_event_ps: int  # of any flow
    tapped: int  # Tapped records for Python, each followed by its bytes
    tapped_bytes: int
    tapped_room: int
    untapped_frames: int  # there was no room for them
    wrong_frames: int  # delivered twice, out of order or to the wrong link
    foreign_frames: int  # reached another tenant's host
    writes: bool  # flows are remote writes, not bytes on one TTP link
    scratch: int  # room for one frame


class Node(Record):
    """A switch or a host."""

    switch: int  # 0 for a host
    event_queue: int
    sources: int  # the event queue's size
    due: int
    ends: int  # by port number; number 0 is a switch's CPU port
    end_count: int
    tenant: int
    starts: int  # a heap of Start
    start_count: int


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
    # The second cache line is for ends that are not plain.
    loss: int
    random: int
    lost_frames: Annotated[Array[int], 2]  # by kind
    index: int
    padding: Annotated[Array[int], 3]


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


class Start(Record):
    """`code` is twice a flow's index if one event that it waits for has happened; one more if it starts."""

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
node_at = Node.accessor()
end_at = End.accessor()
tapped_at = Tapped.accessor()
flow_at = Flow.accessor()
start_at = Start.accessor()
column_at = Column.accessor()
port_reading_at = PortReading.accessor()

END_BYTES, TAPPED_BYTES = End.itemsize, Tapped.itemsize
