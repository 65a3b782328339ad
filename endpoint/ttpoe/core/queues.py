"""Lists that are threaded through their records, so they never fill up, and the heap of timers.

`at` is the offset of the field that holds a record's successor. It is 0 only outside the list.
"""

from ttp_native.jit import inline, kernel
from ttp_native.memory import load64, record_address, store64
from ttpoe.core.records import NEVER, Link, Message, Nic, Queue, link_at, timer_at

NEXT_MESSAGE = Message.offset_of("next")
NEXT_READY = Link.offset_of("next_ready")
NEXT_CHANGED = Link.offset_of("next_changed")
END = 1


@inline
def push(queue: Queue, item: int, at: int) -> None:
    """Append a record, unless it is there already."""
    if load64(item + at) == 0:
        store64(item + at, END)
        if queue.first == 0:
            queue.first = item
        else:
            store64(queue.last + at, item)
        queue.last = item


@inline
def pop(queue: Queue, at: int) -> int:
    """Take the first record, or give 0."""
    item = queue.first
    if item != 0:
        successor = load64(item + at)
        queue.first = 0 if successor == END else successor
        store64(item + at, 0)
    return item


@kernel
def remove(queue: Queue, item: int, at: int) -> None:
    if load64(item + at) != 0:
        last, current = queue.last, 0
        while current != last:
            current = pop(queue, at)
            if current != item:
                push(queue, current, at)


@inline
def _place(nic: Nic, slot: int, time_ps: int, link: int) -> None:
    timer = timer_at(nic.timers, slot)
    timer.time_ps, timer.link = time_ps, link
    link_at(link).timer_slot = slot


@inline
def next_timer_ps(nic: Nic) -> int:
    return timer_at(nic.timers, 1).time_ps if nic.timer_count else NEVER


@kernel
def wake_by(nic: Nic, link: Link, time_ps: int) -> None:
    """Have a link looked at no later than this. An earlier time stands, so most ACKs leave the heap alone."""
    slot = link.timer_slot
    if slot == 0:
        nic.timer_count += 1
        slot = nic.timer_count
    elif timer_at(nic.timers, slot).time_ps <= time_ps:
        return
    while slot > 1 and timer_at(nic.timers, slot >> 1).time_ps > time_ps:
        parent = timer_at(nic.timers, slot >> 1)
        _place(nic, slot, parent.time_ps, parent.link)
        slot >>= 1
    _place(nic, slot, time_ps, record_address(link))


@kernel
def pop_timer(nic: Nic) -> Link:
    """Take the link whose timer is the earliest."""
    link = link_at(timer_at(nic.timers, 1).link)
    last = timer_at(nic.timers, nic.timer_count)
    nic.timer_count -= 1
    slot = 1
    while 2 * slot <= nic.timer_count:
        child = 2 * slot
        if (
            child < nic.timer_count
            and timer_at(nic.timers, child + 1).time_ps < timer_at(nic.timers, child).time_ps
        ):
            child += 1
        if timer_at(nic.timers, child).time_ps >= last.time_ps:
            break
        _place(nic, slot, timer_at(nic.timers, child).time_ps, timer_at(nic.timers, child).link)
        slot = child
    _place(nic, slot, last.time_ps, last.link)
    link.timer_slot = 0
    return link
