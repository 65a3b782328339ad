import asyncio
import socket

import numpy as np
import pytest

from ttpoe.live import Endpoint, open_tunnel
from ttpoe.settings import Settings

SO_NO_CHECK = 11


async def write_to_both(sock, payload_bytes):
    """Two peers' frames and acknowledgements then share the sender's batches."""
    settings = Settings(200e9, 4000, payload_bytes=payload_bytes, min_timeout_s=0.05, detour_rtt_ns=5e6)
    data = np.random.default_rng(1).integers(0, 256, 3_000_001, np.uint8)
    async with (
        Endpoint(sock, settings) as sender,
        Endpoint(open_tunnel(), settings) as first,
        Endpoint(open_tunnel("127.0.0.2"), settings) as second,
    ):
        places, writes = [np.zeros_like(data), np.zeros_like(data)], []
        for peer, place in zip((first, second), places, strict=True):
            writes.append((await sender.connect(peer.mac)).write(peer.register(place).key, data))
        await asyncio.wait_for(asyncio.gather(*writes), 60)
        assert all(np.array_equal(place, data) for place in places)
        return first.totals() + second.totals()


@pytest.mark.parametrize("payload_bytes", [100, 1376, 8192])
def test_a_tunnel_delivers_runs_of_frames_whole_and_in_order(payload_bytes):
    totals = asyncio.run(write_to_both(open_tunnel(), payload_bytes))
    assert totals.delivered_frames >= 6_000_000 // payload_bytes
    assert totals.reordered_frames == 0


def test_a_tunnel_whose_kernel_refuses_runs_sends_frames_singly():
    sock = open_tunnel()
    sock.setsockopt(socket.SOL_SOCKET, SO_NO_CHECK, 1)
    assert asyncio.run(write_to_both(sock, 1376)).delivered_bytes == 6_000_002
