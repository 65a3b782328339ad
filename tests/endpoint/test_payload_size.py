"""The size of payloads that two endpoints agree on as their link opens."""

import random

import pytest

from tests.endpoint.bench import FAST, MS, OPCODE_AT, US, Host, Network
from ttpoe.wire import HEADER_BYTES, Opcode, frame_bits

TX_AT = 44


def exchange(a_bytes, b_bytes, both_open=False, over_ip=False, change=lambda frame: None):
    """The largest payload that each of two hosts sends to the other."""
    a, b = Host(1, payload_bytes=a_bytes), Host(2, payload_bytes=b_bytes)
    largest = {1: 0, 2: 0}

    def carry(frame):
        change(frame)
        if frame[OPCODE_AT] == Opcode.PAYLOAD:
            largest[frame[11]] = max(largest[frame[11]], len(frame) - HEADER_BYTES)
        return [6 * US]

    data = random.Random(1).randbytes(50_001)
    a.open(2, over_ip=over_ip).send(data)  # before the size is known
    if both_open:
        b.open(1, over_ip=over_ip)
    network = Network([a, b], carry)
    network.run(MS)
    b.links[0].send(data)
    network.run(MS)
    assert a.links[0].read() == b.links[0].read() == data
    return largest[1], largest[2]


@pytest.mark.parametrize("both_open", [False, True])
@pytest.mark.parametrize(
    ("a_bytes", "b_bytes", "agreed"),
    [(8192, 8192, 8192), (8192, 4096, 4096), (1025, 8192, 1025), (8192, 1024, 1024), (1024, 8192, 1024)],
)
def test_both_ends_use_the_smaller_size(a_bytes, b_bytes, agreed, both_open):
    assert exchange(a_bytes, b_bytes, both_open) == (agreed, agreed)


def test_large_payloads_go_over_ipv4_too():
    assert exchange(8192, 8192, over_ip=True) == (8192, 8192)


def test_a_peer_that_is_not_ours_gets_the_specifications_size_whatever_its_padding_holds():
    def unsign(frame):
        frame[TX_AT] = 0

    assert exchange(8192, 8192, change=unsign) == (1024, 1024)


@pytest.mark.parametrize("cc", ["ecn", "fixed"])
def test_a_link_to_a_peer_with_smaller_frames_still_fills_the_cable(cc):
    a, b = Host(1, payload_bytes=8192, cc=cc), Host(2, inbox_bytes=0)
    link = a.open(2)
    link.send(10**8)
    Network([a, b]).run(200 * US)
    at_line_rate = (200 - 2 * 12) * 1e-6 * FAST.rate_bps / frame_bits(1024)
    assert link.record["acked_frames"] == pytest.approx(at_line_rate, rel=0.02)
