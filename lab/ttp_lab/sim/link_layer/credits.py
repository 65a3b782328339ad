"""Credit flow control, as Ultra Ethernet proposes it.

For each VC the sender counts the credits that it has consumed, and the receiver those that it has freed.
Both counts only rise, so a later update makes up for a lost one. Now and then the sender tells its count
too, which recovers the credits of frames that the cable lost.
"""

from ttp_lab.scenario.link_layer import CREDIT_BYTES
from ttp_lab.sim.core.records import World
from ttp_lab.sim.link_layer import wire
from ttp_lab.sim.link_layer.records import DATA_QUEUES, Mac, Type
from ttp_native.jit import inline, kernel
from ttp_native.memory import load64, store64
from ttp_switch.frames import frame_at
from ttp_switch.records import NEVER

_UPDATE_SPACING_BYTES = 6400
_SYNC_PS, _SYNC_ROUND_TRIPS = 256_000_000, 4
#: After these, the cable is taken for dead. Its queues then drain into it, so that they block no others.
_MOST_UNANSWERED = 4


@inline
def cost_bytes(length: int) -> int:
    return length + CREDIT_BYTES - 1 & -CREDIT_BYTES


@inline
def _plan_sync(mac: Mac, now_ps: int) -> None:
    mac.sync_ps = now_ps + max(_SYNC_PS, _SYNC_ROUND_TRIPS * wire.round_trip_ps(mac))


@inline
def consume(mac: Mac, queue: int, length: int, now_ps: int) -> None:
    mac.channels[queue].consumed_bytes += cost_bytes(length)
    if mac.sync_ps == NEVER:
        _plan_sync(mac, now_ps)


@inline
def spent_queues(mac: Mac) -> int:
    """Those without the credits for a full frame."""
    spent = 0
    for queue in range(DATA_QUEUES if mac.unanswered_syncs < _MOST_UNANSWERED else 0):
        channel = mac.channels[queue]
        if channel.consumed_bytes - channel.freed_bytes + cost_bytes(mac.longest_bytes) > mac.credit_bytes:
            spent |= 1 << queue
    return spent


@inline
def owe_update(mac: Mac) -> None:
    if mac.update_ps == NEVER:
        mac.update_ps = mac.updated_ps + wire.time_ps(mac, _UPDATE_SPACING_BYTES)


@inline
def _with_counts(world: World, kind: int) -> int:
    address = wire.new_frame(world, kind, 0, 0)
    if address:
        frame_at(address).held = 8 * DATA_QUEUES
    return address


@kernel
def send_update(world: World, mac: Mac, now_ps: int) -> None:
    """The ordered sets of all VCs that have news travel as one."""
    frame, changed = _with_counts(world, Type.FREED.value), 0
    for queue in range(DATA_QUEUES if frame else 0):
        channel = mac.channels[queue]
        freed_bytes = channel.arrived_bytes - channel.held_bytes
        changed += freed_bytes != channel.told_bytes
        channel.told_bytes = freed_bytes
        store64(frame_at(frame).data + 8 * queue, freed_bytes)
    mac.update_ps, mac.updated_ps = NEVER, now_ps
    wire.send_own(world, mac, frame, max(changed, 1) * wire.ORDERED_SET_BYTES, now_ps)


@kernel
def send_sync(world: World, mac: Mac, now_ps: int) -> bool:
    """Whether there was need. Frames that a retry may yet deliver must not be taken for lost."""
    owed_bytes = 0
    for queue in range(DATA_QUEUES):
        owed_bytes += mac.channels[queue].consumed_bytes - mac.channels[queue].freed_bytes
    mac.sync_ps = NEVER
    if owed_bytes:
        _plan_sync(mac, now_ps)
    if not owed_bytes or mac.retry.kept_bytes:
        return False
    frame = _with_counts(world, Type.CONSUMED.value)
    for queue in range(DATA_QUEUES if frame else 0):
        store64(frame_at(frame).data + 8 * queue, mac.channels[queue].consumed_bytes)
    mac.unanswered_syncs += 1
    wire.send_own(world, mac, frame, wire.CONTROL_FRAME_BYTES, now_ps)
    return True


@inline
def on_update(mac: Mac, frame: int) -> None:
    mac.unanswered_syncs = 0
    for queue in range(DATA_QUEUES):
        mac.channels[queue].freed_bytes = load64(frame_at(frame).data + 8 * queue)


@inline
def on_sync(mac: Mac, frame: int) -> None:
    for queue in range(DATA_QUEUES):
        mac.channels[queue].arrived_bytes = load64(frame_at(frame).data + 8 * queue)
    owe_update(mac)
