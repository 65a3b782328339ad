"""The receiving half of remote writes. A chunk goes straight to its place, so none waits for another.

Each lane delivers a chunk once, so a write is whole when its chunks add up to its size. One that was
repeated on another lane doesn't count, and its sender then ends the write with COMMIT.

A chunk that may not land is refused and never acknowledged, so no lost frame can make a write look committed.
"""

from ttp_native.jit import inline, kernel
from ttp_native.memory import copy
from ttpoe.core.chunks import GENERATION_MASK, decode_chunk, decode_write, header_bytes
from ttpoe.core.records import (
    Arrival,
    Host,
    Link,
    Nic,
    Outcome,
    Slot,
    Stripe,
    arrival_at,
    host_at,
    region_at,
    slot_at,
    stripe_at,
)
from ttpoe.wire import ABORT, CHUNK_BYTES, COMMIT, LONG, READ, REPEAT, VOID

#: A key's low bits number its region. The rest differ for each use of it, so a revoked key never fits again.
REGION_MASK = 0xFFFF
#: What `take_chunk` gives for a chunk that it does not take.
NO_ROOM, REFUSED = -1, -2
_ARRIVAL_BYTES = Arrival.itemsize


@inline
def slot_of(host: Host, stripe: Stripe, number: int) -> Slot:
    """All stripes' first slots lie together, since most use no other."""
    return slot_at(host.slots, number * host.max_stripes + stripe.index)


@inline
def _is_allowed(host: Host, slot: Slot, flags: int) -> bool:
    if host.regions == 0:  # a simulated host has no memory
        return True
    if slot.key & REGION_MASK >= host.region_count:
        return False
    region = region_at(host.regions, slot.key & REGION_MASK)
    fits = region.key == slot.key and region.key != 0 and 0 <= slot.size <= region.size - slot.start
    return fits and (region.is_writable or flags & READ != 0)


@kernel
def _conclude(host: Host, link: Link, slot: Slot, outcome: int) -> None:
    slot.is_landing, slot.is_committed = False, outcome != Outcome.ABORTED.value
    arrival = arrival_at(host.arrivals, (host.arrival_first + host.arrival_count) % host.arrival_slots)
    host.arrival_count += 1
    arrival.link, arrival.outcome = link.leader, outcome
    arrival.key, arrival.start, arrival.size, arrival.note = slot.key, slot.start, slot.size, slot.note
    arrival.missing_bytes = slot.missing_bytes


@inline
def take_chunk(nic: Nic, link: Link, at: int, size: int) -> int:
    """Take the payload at this address. Gives the bytes of data that count, or NO_ROOM or REFUSED."""
    host = host_at(nic.host)
    if link.stripe == 0 or size < CHUNK_BYTES or host.arrival_count == host.arrival_slots:
        return NO_ROOM
    flags, number, generation, index = decode_chunk(at)
    data_bytes = size - header_bytes(flags)
    if flags & VOID or data_bytes < 0:
        return 0
    stripe = stripe_at(link.stripe)
    slot = slot_of(host, stripe, number)
    if generation != slot.arriving_generation:
        if (
            not flags & LONG
            or (generation - slot.arriving_generation) & GENERATION_MASK > GENERATION_MASK >> 1
        ):
            return 0  # a late copy from a write that is over
        decode_write(at, slot)
        slot.arriving_generation, slot.is_landing, slot.missing_bytes = generation, True, slot.size
        stripe.used_slots = max(stripe.used_slots, number + 1)
    if not slot.is_landing:
        return REFUSED if flags & ABORT and slot.is_committed else 0
    if flags & (ABORT | COMMIT):
        _conclude(host, link, slot, Outcome.ABORTED.value if flags & ABORT else Outcome.COMMITTED.value)
        return 0
    offset = index * slot.stride
    if offset + data_bytes > slot.size or not _is_allowed(host, slot, flags):
        return REFUSED
    if flags & READ:
        _conclude(host, link, slot, Outcome.READ.value)
        return 0
    if host.regions != 0:
        place = region_at(host.regions, slot.key & REGION_MASK).address + slot.start + offset
        copy(place, at + header_bytes(flags), data_bytes)
    counted = 0 if flags & REPEAT else data_bytes
    slot.missing_bytes -= counted
    nic.landed_offset = offset
    if slot.missing_bytes == 0:
        _conclude(host, link, slot, Outcome.COMMITTED.value)
    return counted


@inline
def take_arrival(host: Host) -> int:
    """The address of the oldest Arrival, or 0. It is good until the next frame is received."""
    if host.arrival_count == 0:
        return 0
    address = host.arrivals + host.arrival_first * _ARRIVAL_BYTES
    host.arrival_count -= 1
    host.arrival_first = (host.arrival_first + 1) % host.arrival_slots if host.arrival_count else 0
    return address
