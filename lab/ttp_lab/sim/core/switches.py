"""A switch's events: each arrival goes through the P4's ingress, each departure through its egress."""

from ttp_lab.sim.core import cables, event_queue
from ttp_lab.sim.core.records import SOURCE_BITS, Node, World, end_at
from ttp_native.jit import inline, kernel
from ttp_switch import datapath, queues


@inline
def _plan_woken(world: World, node: Node, now_ps: int) -> None:
    while True:
        port = queues.take_woken(node.switch)
        if port < 0:
            return
        if 0 < port < node.end_count or port == world.cpu_port:
            number = 0 if port == world.cpu_port else port
            event_queue.plan(node, 2 * number, max(queues.ready_ps(node.switch, port), now_ps))
        else:
            queues.flush(node.switch, port)


@kernel
def run_switch(world: World, node: Node, limit: int) -> None:
    """Handle the events whose keys are below the limit."""
    switch = node.switch
    for number in range(node.end_count):
        cables.prefetch_frame(world, end_at(node.ends, number).first)
    while True:
        key = event_queue.first_key(node)
        if key >= limit:
            return
        now_ps, source = key >> SOURCE_BITS, key & event_queue.SOURCE_MASK
        end = end_at(node.ends, source >> 1)
        port = end.port + 0
        if source & 1:
            datapath.receive(switch, cables.take_arrival(world, node, end, now_ps), port, now_ps)
        else:
            frame = datapath.dequeue(switch, port, now_ps)
            event_queue.plan(node, source, max(queues.ready_ps(switch, port), now_ps))
            if frame:
                cables.send(world, end, frame, now_ps, max(queues.free_ps(switch, port), now_ps))
        _plan_woken(world, node, now_ps)
