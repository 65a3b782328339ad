"""Who waits for whom, and when a flow may start.

A flow needs some number of the events that it waits for, and starts its own delay after the last of those.
The live targets call these functions as they are. The simulator and the ideal time compile them.
"""

from typing import Any, Protocol

ACKED = 0  # a flow's sender has the ACK of its last byte
RECEIVED = 1  # its receiver has its last byte


class Column(Protocol):
    """A NumPy array, or one in a compiled record."""

    def __getitem__(self, index: int, /) -> Any: ...
    def __setitem__(self, index: int, item: int, /) -> None: ...


def flow_event(flow: Any, kind: int) -> Any:
    """The number of a flow's event ACKED or RECEIVED. An array of flows gives an array."""
    return 2 * flow + kind


def waiter_places(first: Column, event: int) -> range:
    """Where `Flows.waiters` lists the flows that wait for this event."""
    return range(first[event], first[event + 1])


def count_down(needs: Column, flow: int) -> bool:
    """One of the events that the flow waits for has happened. Whether that is the one that frees it."""
    needs[flow] -= 1
    return bool(needs[flow] == 0)
