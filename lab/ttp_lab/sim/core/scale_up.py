"""Flows between two hosts of one server. They make no frames.

Each host's link to the server's switch sends whole messages in turn, and receives them in turn.
"""

from ttp_lab.dependencies import ACKED, RECEIVED
from ttp_lab.sim.core import starts
from ttp_lab.sim.core.records import CONFIRMED, LANDED, LANDING, Flow, Node, World, end_at, flow_at
from ttp_native.jit import inline, kernel


@inline
def _sending_ps(world: World, flow: Flow) -> int:
    return int(flow.size_bytes * world.scale_up_byte_ps) + 1


@kernel
def send(world: World, node: Node, index: int, now_ps: int) -> None:
    flow = flow_at(world.flows, index)
    leaves_ps = max(now_ps, node.scale_up_out_ps)
    node.scale_up_out_ps = leaves_ps + _sending_ps(world, flow)
    flow.message.start_ps, flow.since_ps = now_ps, leaves_ps + world.scale_up_trip_ps
    news_ps = max(flow.since_ps, now_ps + world.lookahead_ps)
    starts.tell(world, end_at(flow.destination).node, news_ps, starts.notice(LANDING, 0, index))


@kernel
def on_notice(world: World, node: Node, kind: int, index: int, now_ps: int) -> None:
    flow = flow_at(world.flows, index)
    if kind == LANDING:
        node.scale_up_in_ps = max(node.scale_up_in_ps, flow.since_ps) + _sending_ps(world, flow)
        starts.push(world, node, max(node.scale_up_in_ps, now_ps), starts.notice(LANDED, 0, index))
    elif kind == LANDED:
        flow.received_bytes = flow.size_bytes
        starts.fire(world, node, flow, RECEIVED, now_ps)
        news_ps = now_ps + max(world.scale_up_trip_ps, world.lookahead_ps)
        starts.tell(world, end_at(flow.source).node, news_ps, starts.notice(CONFIRMED, 0, index))
    else:
        flow.message.end_ps = now_ps
        starts.fire(world, node, flow, ACKED, now_ps)
