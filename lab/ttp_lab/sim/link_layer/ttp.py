"""The TTPoE endpoint as a host's transport."""

from ttp_lab.sim.core import hosts
from ttp_lab.sim.core.records import end_at, node_at, world_at
from ttp_lab.sim.link_layer.records import DATA_QUEUES, TYPE_SHIFT, Call, Type
from ttp_switch.frames import frame_at
from ttpoe.core import api
from ttpoe.core.links import rank_of
from ttpoe.core.records import link_at, nic_at


def transport(world_address: int, end_address: int, call: int, value: int, now_ps: int) -> int:
    world, end = world_at(world_address), end_at(end_address)
    node, nic = node_at(end.node), nic_at(end.nic)
    if call == Call.START.value:
        hosts.on_start(world, node, now_ps)
        return 0
    if call == Call.RECEIVE.value:
        hosts.deliver(world, node, end, value, now_ps)
        return 0
    # A NIC numbers its queues from the most urgent, and a switch from the least.
    nic.paused = value >> 2 | value & 2 | (value & 1) << 2
    if call == Call.POLL.value:
        hosts.finish_flows(world, node, end, now_ps)
        return api.next_time(end.nic)
    frame = hosts.take_frame(world, node, end, now_ps)
    if frame:
        queue = DATA_QUEUES - 1 - rank_of(link_at(nic.sent_link).vc) if nic.sent_link else DATA_QUEUES
        frame_at(frame).kind |= Type.QUEUED.value + queue << TYPE_SHIFT
    return frame
