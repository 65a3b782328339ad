"""Priority flow control (IEEE 802.1Qbb). A queue's number is its priority."""

from ttp_lab.sim.core.records import World, end_at
from ttp_lab.sim.link_layer import buffer, wire
from ttp_lab.sim.link_layer.records import DATA_QUEUES, Mac, Station, Type
from ttp_native.jit import inline, kernel
from ttp_native.memory import clear, load_be16, store_be16, store_be32, store_be64
from ttp_switch.frames import frame_at
from ttp_switch.records import NEVER

_ADDRESS, _LOCAL_SOURCE, _TYPE_AND_OPCODE = 0x0180C2000001, 0x0200, 0x88080101
_VECTOR_AT, _TIMES_AT, _FRAME_BYTES = 16, 18, 60
_QUANTUM_BYTES, _MOST_QUANTA = 64, 0xFFFF
#: A channel resumes when it is this far under its threshold.
_RESUME_BYTES = 3072


@inline
def on_charged(station: Station, mac: Mac, queue: int, now_ps: int) -> None:
    channel = mac.channels[queue]
    shared = buffer.shared_bytes(channel.held_bytes)
    if mac.pausing >> queue & 1:
        if now_ps > mac.paused_ps + wire.round_trip_ps(mac):  # the cable lost the pause
            mac.pause_ps = now_ps
    elif channel.headroom_bytes or (shared and shared >= buffer.threshold_bytes(station, mac)):
        mac.pausing |= 1 << queue
        mac.pause_ps = channel.pausing_since_ps = now_ps


@inline
def on_released(station: Station, mac: Mac, queue: int, now_ps: int) -> None:
    channel = mac.channels[queue]
    shared = buffer.shared_bytes(channel.held_bytes)
    is_low = shared == 0 or shared + _RESUME_BYTES <= buffer.threshold_bytes(station, mac)
    if mac.pausing >> queue & 1 and channel.headroom_bytes == 0 and is_low:
        mac.pausing &= ~(1 << queue)
        mac.resuming |= 1 << queue
        mac.pause_ps = now_ps


@kernel
def send(world: World, mac: Mac, now_ps: int) -> None:
    """Pause for as long as a frame can, and say so again when half of that has passed."""
    address = wire.new_frame(world, Type.PAUSE.value, 0, 0)
    if address:
        frame = frame_at(address)
        frame.held = frame.length = _FRAME_BYTES
        clear(frame.data, _FRAME_BYTES)
        store_be64(frame.data, _ADDRESS << 16 | _LOCAL_SOURCE)
        store_be32(frame.data + 8, end_at(mac.end).index)
        store_be32(frame.data + 12, _TYPE_AND_OPCODE)
        store_be16(frame.data + _VECTOR_AT, mac.pausing | mac.resuming)
        for queue in range(DATA_QUEUES):
            store_be16(frame.data + _TIMES_AT + 2 * queue, _MOST_QUANTA * (mac.pausing >> queue & 1))
    mac.resuming, mac.paused_ps = 0, now_ps
    mac.pause_ps = now_ps + wire.time_ps(mac, _MOST_QUANTA * _QUANTUM_BYTES // 2) if mac.pausing else NEVER
    wire.send_own(world, mac, address, wire.CONTROL_FRAME_BYTES, now_ps)


@inline
def on_pause(mac: Mac, frame: int, now_ps: int) -> None:
    data = frame_at(frame).data
    for queue in range(DATA_QUEUES):
        if load_be16(data + _VECTOR_AT) >> queue & 1:
            quanta = load_be16(data + _TIMES_AT + 2 * queue)
            mac.channels[queue].paused_until_ps = now_ps + wire.time_ps(mac, quanta * _QUANTUM_BYTES)


@inline
def paused_queues(mac: Mac, now_ps: int) -> int:
    paused, mac.expiry_ps = 0, NEVER
    for queue in range(DATA_QUEUES):
        until_ps = mac.channels[queue].paused_until_ps
        if until_ps > now_ps:
            paused |= 1 << queue
            mac.expiry_ps = min(mac.expiry_ps, until_ps)
    return paused
