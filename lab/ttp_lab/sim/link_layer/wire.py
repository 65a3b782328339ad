"""A port's cable, whether a switch or a NIC drives it, and the link layer's own frames on it."""

from ttp_lab.sim.core import cables
from ttp_lab.sim.core.records import TRIP_TAG, World, end_at, node_at
from ttp_lab.sim.link_layer.records import HIDDEN, TYPE_MASK, TYPE_SHIFT, Mac
from ttp_native.jit import inline, kernel
from ttp_switch import frames, queues
from ttp_switch.frames import frame_at
from ttp_switch.records import Port, port_at
from ttpoe.core.records import nic_at

#: Sent between frames, like an idle. Captures don't show it.
ORDERED_SET_BYTES = 8
#: With its preamble and gap.
CONTROL_FRAME_BYTES = 84


@inline
def port_of(mac: Mac) -> Port:
    end = end_at(mac.end)
    return port_at(queues.port_address(node_at(end.node).switch, end.port + 0))


@inline
def free_ps(mac: Mac) -> int:
    nic = end_at(mac.end).nic
    return nic_at(nic).free_ps if nic else port_of(mac).free_ps


@kernel
def time_ps(mac: Mac, size_bytes: int) -> int:
    nic = end_at(mac.end).nic
    return int(size_bytes * (nic_at(nic).byte_ps if nic else port_of(mac).byte_ps) + 0.5)


@inline
def round_trip_ps(mac: Mac) -> int:
    """From a frame's first bit to the answer, if it and the answer each wait for another frame."""
    return 2 * end_at(mac.end).delay_ps + time_ps(mac, 3 * mac.longest_bytes)


@inline
def type_of(frame: int) -> int:
    return frame_at(frame).kind >> TYPE_SHIFT & TYPE_MASK


@kernel
def new_frame(world: World, kind: int, first: int, second: int) -> int:
    """A frame of that Type, with two numbers. 0 if the pool is empty."""
    address = frames.take(world.pool)
    if address:
        frame = frame_at(address)
        frame.held, frame.length, frame.kind = 0, 0, HIDDEN | kind << TYPE_SHIFT
        frame.tags[0], frame.tags[1], frame.tags[TRIP_TAG] = first, second, 0
    return address


@kernel
def carry(world: World, mac: Mac, frame: int, now_ps: int) -> None:
    """Send a frame for which the cable has been taken. With 0, it is lost."""
    if frame:
        cables.send(world, end_at(mac.end), frame, now_ps, free_ps(mac))


@kernel
def send_own(world: World, mac: Mac, frame: int, wire_bytes: int, now_ps: int) -> None:
    """Take the free cable for a frame that the node knows nothing of."""
    end, left_ps = end_at(mac.end), now_ps + time_ps(mac, wire_bytes)
    if end.nic:
        nic_at(end.nic).free_ps = left_ps
    else:
        port_of(mac).free_ps = left_ps
    if frame:
        end.sent_bytes += frame_at(frame).length
    carry(world, mac, frame, now_ps)
