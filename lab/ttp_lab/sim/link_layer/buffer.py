"""A switch's shared buffer, with dynamic thresholds.

A channel first fills a small reserve of its own. It may then hold `alpha` times the shared bytes that are
still free, so one busy port gets much and many get less each. Past that, a frame needs headroom.
With credits nothing is shared: each channel has the room that its peer was promised.
"""

from ttp_lab.scenario.link_layer import RESERVED_BYTES
from ttp_lab.sim.link_layer.records import Channel, Mac, Station
from ttp_native.jit import inline


@inline
def shared_bytes(held_bytes: int) -> int:
    return max(held_bytes - RESERVED_BYTES, 0)


@inline
def threshold_bytes(station: Station, mac: Mac) -> float:
    return mac.alpha * station.free_bytes


@inline
def charge(station: Station, mac: Mac, channel: Channel, size: int) -> bool:
    """Whether there was room."""
    wanted = shared_bytes(channel.held_bytes + size)
    more = wanted - shared_bytes(channel.held_bytes)
    if mac.room_bytes:
        if channel.held_bytes + size > mac.room_bytes:
            return False
        channel.held_bytes += size
    elif wanted <= threshold_bytes(station, mac) and more <= station.free_bytes:
        channel.held_bytes += size
        station.free_bytes -= more
    elif channel.headroom_bytes + size <= mac.headroom_bytes:
        channel.headroom_bytes += size
    else:
        return False
    station.held_bytes += size
    station.most_bytes = max(station.most_bytes, station.held_bytes)
    return True


@inline
def release(station: Station, mac: Mac, channel: Channel, size: int) -> None:
    """Headroom is given back first, so that it is empty again before the peer resumes."""
    from_headroom = min(size, channel.headroom_bytes)
    left = channel.held_bytes - (size - from_headroom)
    if not mac.room_bytes:
        station.free_bytes += shared_bytes(channel.held_bytes) - shared_bytes(left)
    channel.headroom_bytes -= from_headroom
    channel.held_bytes = left
    station.held_bytes -= size
