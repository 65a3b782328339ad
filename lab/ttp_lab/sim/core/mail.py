"""What one partition leaves for another during a window. No frame leaves its pool: its bytes are copied."""

from ttp_lab.sim.core.records import LETTER_BYTES, Letter, World, letter_at, mailbox_at
from ttp_native import libc
from ttp_native.jit import inline, kernel
from ttp_native.memory import copy, record_address
from ttp_switch import frames
from ttp_switch.frames import Frame, frame_at

_FRAME_BYTES = Frame.itemsize


@inline
def _new_letter(world: World, partition: int, size: int) -> int:
    """0 if the machine has no memory left."""
    mailbox = mailbox_at(world.mailboxes, partition)
    if mailbox.used_bytes + size > mailbox.room_bytes:
        larger = libc.realloc(mailbox.letters, 2 * (mailbox.used_bytes + size))
        if not larger:
            world.lost_letters += 1
            return 0
        mailbox.letters, mailbox.room_bytes = larger, 2 * (mailbox.used_bytes + size)
    address = mailbox.letters + mailbox.used_bytes
    mailbox.used_bytes += size
    letter_at(address).size = size
    return address


@kernel
def post_start(world: World, partition: int, host: int, time_ps: int, code: int) -> None:
    """For `starts.push`."""
    address = _new_letter(world, partition, LETTER_BYTES)
    if address:
        letter = letter_at(address)
        letter.to, letter.time_ps, letter.code = host, time_ps, code


@kernel
def post_frame(world: World, partition: int, end: int, arrival_ps: int, frame: int) -> None:
    record = frame_at(frame)
    address = _new_letter(world, partition, LETTER_BYTES + _FRAME_BYTES + (record.held + 7 & -8))
    if address:
        letter = letter_at(address)
        letter.to, letter.time_ps, letter.code = end, arrival_ps, record.data - frame
        letter.is_long = frames.pool_of(frame) != world.pool
        copy(address + LETTER_BYTES, frame, _FRAME_BYTES)
        copy(address + LETTER_BYTES + _FRAME_BYTES, record.data, record.held)
    frames.give(frame)


@inline
def has_frame(letter: Letter) -> bool:
    return letter.size > LETTER_BYTES


@inline
def take_frame(world: World, letter: Letter) -> int:
    """A letter's frame, made anew in this partition. 0 if its pool is empty."""
    address = frames.take(world.long_pool if letter.is_long else world.pool)
    if address:
        frame, sent = frame_at(address), frame_at(record_address(letter) + LETTER_BYTES)
        frame.data, frame.held, frame.length = address + letter.code, sent.held, sent.length
        frame.kind = sent.kind
        for index in range(len(frame.tags)):
            frame.tags[index] = sent.tags[index]
        copy(frame.data, record_address(sent) + _FRAME_BYTES, sent.held)
    return address
