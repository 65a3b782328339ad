"""The records and codes that the traffic manager, the compiled P4 and Python share."""

from enum import IntEnum
from typing import Annotated

from ttp_native.memory import I16, I32, U16, U64, Array, Record

NEVER = 2**63 - 1
NOT_TRUNCATED = 2**31 - 1
PORT_COUNT = 512  # v1model's ports have 9 bits
MAX_QUEUES = 32
GROUP_COUNT = 1 << 16
SESSION_COUNT = 1 << 15
DIGEST_SLOTS = 1024
WIRE_OVERHEAD_BYTES = 24  # checksum, preamble and gap

# What a compiled stage returns: the egress port in the low bits, then the priority, then flags.
PORT_MASK = PORT_COUNT - 1
PRIORITY_SHIFT = 16
PRIORITY_MASK = 0xFF
DROP = 1 << 24
FAULT = 1 << 25
MULTICAST = 1 << 26
CLONE = 1 << 27
LOOP = 1 << 28  # resubmit from ingress, recirculate from egress


class Instance(IntEnum):
    """standard_metadata.instance_type."""

    NORMAL = 0
    INGRESS_CLONE = 1
    EGRESS_CLONE = 2
    RECIRCULATED = 4
    REPLICA = 5
    RESUBMITTED = 6


class Drop(IntEnum):
    """Why a frame went no further."""

    PROGRAM = 0
    QUEUE_FULL = 1
    NO_SUCH_QUEUE = 2
    NO_MEMORY = 3
    LOOP_LIMIT = 4
    FAULT = 5  # where BMv2 would abort or corrupt its memory
    FLUSHED = 6


class SwitchRecord(Record):
    """A switch's memory is one block: its ports in descending order, this record, the program's state."""

    ingress: int
    egress: int
    contexts: int  # the pool they come from
    boot_ps: int
    random: U64
    received: int
    port_stride: I32
    woken: I32  # the first of a list of ports, or -1
    drop_port: I16
    queue_count: I16
    counts_packets: I32  # the queue discipline
    # From here on, nothing is touched by a frame that is simply forwarded.
    reenter: int
    prepare_ingress_clone: int
    prepare_egress_clone: int
    context_bytes: int
    groups: int  # addresses of replica lists, by multicast group
    sessions: int  # and by clone session
    group_count: int  # higher ones have no replicas
    session_count: int
    group: int  # what the last stage asked for
    session: int
    payload: int  # and, for an egress clone, the bytes that followed the headers
    payload_held: int
    payload_length: int
    loop_credit: int
    credited_frames: int
    digests_made: int
    digests_taken: int
    digests_lost: int
    dropped: Annotated[Array[int], 4]  # by the frame's `kind`; clones and replicas are left out
    drops: Annotated[Array[int], 10]  # by `Drop`; padded to whole cache lines


class Port(Record):
    """A port is this record, then a Queue for each priority, then a Pacing for each."""

    free_ps: int  # when the last bit sent leaves
    byte_ps: float
    sent_frames: int
    sent_bytes: int
    dropped_frames: int
    dropped_of_kind_1: I32  # of those, by the frame's `kind`, without clones and replicas
    depth_frames: I32
    waiting: int  # a bit for each queue that holds something
    next_woken: I32
    is_woken: I32


class Queue(Record):
    last: int  # a ring: last.next is first
    depth: I32
    limit: I32


class Pacing(Record):
    gap_ps: int
    next_ps: int


class Context(Record):
    """What a frame takes through the queue. The program's headers and metadata follow this record."""

    next: int
    frame: int
    enqueued_ps: int
    due_ps: int
    next_frame_lines: I32  # from `frame` to that of `next`; only a hint, for prefetching
    enqueued_depth: I32
    parsed_bytes: I32
    ingress_length: I32  # what counters and meters count
    packet_length: I32  # follows setValid and setInvalid, as in BMv2
    truncated_length: I32
    replica_id: U16  # unless `instance` is NORMAL
    ingress_port: I16
    instance: I16
    passes: I16  # resubmissions, recirculations and egress clonings behind it


class Counter(Record):
    packets: U64
    bytes: U64


class Bucket(Record):
    """A meter is two of these, peak first. It passes everything while the first is not configured."""

    tokens_per_us: float
    burst: int
    tokens: int
    earned: int
    configured: int


switch_at, port_at, queue_at = SwitchRecord.accessor(), Port.accessor(), Queue.accessor()
pacing_at, context_at = Pacing.accessor(), Context.accessor()
METER_BYTES = 2 * Bucket.itemsize
