"""A node's next event: a winner tree over its sources, updated without a branch on any time.

Port n has two sources: 2n for its next departure, 2n + 1 for its next arrival. A key is a time with the
source in its low bits, so ties always fall the same way.
"""

from ttp_lab.sim.core.records import HORIZON_PS, SOURCE_BITS, Node
from ttp_native.jit import inline
from ttp_native.memory import load64, store64

EMPTY = (1 << 63) - 1
SOURCE_MASK = (1 << SOURCE_BITS) - 1


@inline
def first_key(node: Node) -> int:
    return load64(node.event_queue + 8)


@inline
def plan(node: Node, source: int, time_ps: int) -> None:
    """Set the time of a source's next event."""
    tree, place = node.event_queue, node.sources + source
    key = min(time_ps, HORIZON_PS) << SOURCE_BITS | source
    store64(tree + 8 * place, key)
    while place > 1:
        key = min(key, load64(tree + 8 * (place ^ 1)))
        place >>= 1
        store64(tree + 8 * place, key)


@inline
def publish(node: Node) -> None:
    """Let the engine's scan see the node's first event."""
    store64(node.due, first_key(node))
