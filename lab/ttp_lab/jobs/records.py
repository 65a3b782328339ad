"""A job as its ranks follow it. Times are picoseconds; a field that names a record is its address."""

from ttp_native.memory import I32, Record

#: What a rank asks of its driver.
NOTHING, TIMER, MESSAGE, FINISHED = 0, 1, 2, 3
#: A flow's key is its sender's rank, its label and its receiver's rank, with this many bits for each.
KEY_BITS = 20


class Send(Record):
    """One message of a plan: the parts of the array from `first` up to `stop`, for the member `peer`."""

    peer: I32
    first: I32
    stop: I32


class Cell(Record):
    """One member's part in one round. Its sends end where the next cell's begin."""

    first_send: I32
    receives: I32


class Plan(Record):
    """All exchanges of one form and size of group share this."""

    parts: int
    rounds: int
    cells: int  # member by member
    sends: int


class Queue(Record):
    """Of operations, through their `next`."""

    first: int
    last: int


class Stream(Record):
    waiting: Queue
    is_busy: bool


class Op(Record):
    rank: int
    stream: int  # or 0
    plan: int  # 0 for compute
    members: int  # the indexes of its exchange's operations
    size_bytes: int
    edges: int  # or 0
    arrived: int  # for each round, a count of 16 bits
    next: int
    woken_ps: int
    longest_wait_ps: int
    index: I32
    member: I32
    label: I32
    all_needs: I32
    # These are 0 again when it has ended.
    met_needs: I32
    round: I32
    sent: I32  # in this round
    unacked: I32
    has_begun: bool
    is_queued: bool


class Turn(Record):
    """One operation in one iteration. Its duration is given, and the rest is noted; -1 until then."""

    duration_ps: int
    start_ps: int
    end_ps: int
    cause: I32  # the operation that let it start
    flow: I32  # of the last message that it waited for
    slowest_flow: I32  # of the one that ended its longest wait


class Rank(Record):
    job: int
    number: int
    ready: Queue  # those that may be able to go on
    roots: int  # the indexes of those that wait for nothing
    root_count: int
    op_count: int
    left: int  # of this iteration; -1 once it has said so
    iteration: int  # counts from 1
    turns: int  # of this iteration
    first_flow: int
    flow_count: int
    # What it asked for last. A TIMER has the first two, and a MESSAGE all but `due_ps`.
    op: int
    due_ps: int
    peer_op: int
    round: int
    flow: int
    size_bytes: int


class Job(Record):
    ops: int
    op_count: int
    ranks: int
    rank_count: int
    turns: int
    iterations: int
    first_waiter: int
    waiters: int
    flow_keys: int  # in rising order
    shrink: int
    ignores_streams: bool


send_at = Send.accessor()
cell_at = Cell.accessor()
plan_at = Plan.accessor()
stream_at = Stream.accessor()
op_at = Op.accessor()
turn_at = Turn.accessor()
rank_at = Rank.accessor()
job_at = Job.accessor()

TURN_BYTES = Turn.itemsize
