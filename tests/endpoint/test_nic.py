import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.endpoint.bench import FAST, MS, US, Host, Network, capture
from ttpoe.core.entry import Call, invoke
from ttpoe.core.records import State
from ttpoe.latency import Histogram, bucket_times_s
from ttpoe.layers import IP, ttp_frame
from ttpoe.settings import Settings
from ttpoe.wire import Opcode


def opened(peers_and_vcs, **changes):
    host = Host(1, **changes)
    for peer, vc in peers_and_vcs:
        host.receive(ttp_frame(peer, 1, Opcode.OPEN, vc=vc, txid=1))
    host.frames()
    return host


def test_acks_go_first_then_vc_1_then_vc_0_and_links_of_one_vc_take_turns():
    host = opened([(2, 2), (3, 2), (4, 0), (5, 1)])
    for link in host.links:
        link.send(2048)
    host.receive(ttp_frame(2, 1, Opcode.PAYLOAD, b"x", txid=2))
    order = [(frame["opcode"], frame["dst_node"]) for frame in host.sent()]
    assert order == [("ACK", 2)] + [("PAYLOAD", node) for node in (5, 5, 4, 4, 2, 3, 2, 3)]


@pytest.mark.parametrize(
    ("counting", "bytes_taken"), [("wire", [88, 1108, 184]), ("packets", [0, 1108, 1108])]
)
def test_each_frame_takes_its_time_on_the_cable(counting, bytes_taken):
    host = opened([(2, 2)], counting=counting)
    host.receive(ttp_frame(2, 1, Opcode.PAYLOAD, b"x", txid=2))
    for size in (1024, 100, 1):
        host.links[0].send(size)
    assert list(np.diff([frame["time"] for frame in host.sent()])) == [80 * size for size in bytes_taken]


def test_hundreds_of_timers_each_fire_on_time():
    host, opened_at, first_retry = Host(1), {}, {}
    for peer in random.Random(1).sample(range(2, 999), 200):
        host.open(peer)
        opened_at[peer] = host.now
        host.frames(US)
    for frame in host.sent(FAST.timeout_ps):
        first_retry.setdefault(frame["dst_node"], frame["time"])
    assert first_retry == {peer: time + FAST.timeout_ps for peer, time in opened_at.items()}


def test_released_records_serve_new_links_without_disturbing_the_others():
    a, b = Host(1, max_links=2), Host(2)
    network, steady = Network([a, b]), a.open(2, vc=0)
    for _ in range(10):
        link = a.open(2)
        messages = [link.send(5000), steady.send(5000)]
        network.run(100 * US)
        assert [message["done_bytes"] for message in messages] == [5000, 5000]
        link.send(5000)
        invoke(Call.ABORT_LINK, link.address, a.now)
        invoke(Call.RELEASE_LINK, link.address)
    assert (steady.state, len(a.links), a.nic.totals().acked_bytes) == (State.OPEN, 2, 50_000)


@pytest.mark.parametrize(
    "change", [{"chksum": 1}, {"flags": "MF"}, {"frag": 5}, {"dst": "10.0.0.9"}, {"proto": 6}]
)
def test_damaged_or_foreign_datagrams_are_ignored(change):
    host, frame = Host(1), ttp_frame(2, 1, Opcode.OPEN, over_ip=True)
    for name, value in change.items():
        frame[IP].setfieldval(name, value)
    host.receive(frame)
    assert (host.sent(), host.nic.record["ignored_frames"]) == ([], 1)


def test_a_payload_longer_than_its_frame_is_ignored():
    host = opened([(2, 2)])
    host.receive(bytes(ttp_frame(2, 1, Opcode.PAYLOAD, b"x" * 100, txid=2))[:-1])
    assert (host.sent(), host.links[0].read()) == ([], b"")


FRAMES = [frame for name in ("field-tolerance", "ipv4-udp", "close-nack") for frame, _ in capture(name)]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**32))
def test_mangled_frames_never_disturb_a_link_with_another_peer(seed):
    chance, a, b = random.Random(seed), Host(1), Host(7)
    network, data = (
        Network([a, b], lambda frame: [6 * US] * (frame[3:6] in (b"\0\0\1", b"\0\0\7"))),
        b"z" * 30_000,
    )
    a.open(7).send(data)
    for _ in range(100):
        frame = bytearray(chance.choice(FRAMES))
        for _ in range(chance.randrange(4)):
            frame[chance.randrange(12, 60)] = chance.choice([0, 1, 6, 255, chance.randrange(256)])
        a.receive(frame[: chance.choice([None, None, chance.randrange(80)])])
        network.run(US)
    network.run(MS)
    assert b.links[0].read() == data


def test_latency_percentiles_are_within_two_percent_over_the_whole_range():
    for delay_ps in (50_000, 6 * US, 300 * MS):
        slow = Settings(1e9 * US / delay_ps * 1000, base_rtt_ns=delay_ps / 500)
        a, b = Host(1, slow), Host(2, slow)
        link = a.open(2)
        link.send(1)
        Network([a, b], lambda frame, delay_ps=delay_ps: [delay_ps]).run(10 * delay_ps)
        assert a.nic.latency(link.address).percentile_s(99) == pytest.approx(2e-12 * delay_ps, rel=0.02)
    assert Histogram().percentile_s(50) is None
    assert (np.diff(bucket_times_s()) > 0).all()


@pytest.mark.parametrize(
    "change", [{"rate_bps": 0}, {"rate_bps": float("nan")}, {"payload_bytes": 8193}, {"counting": "bits"}]
)
def test_bad_settings_are_refused_by_name(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        Settings(**{"rate_bps": 1e9, "base_rtt_ns": 1000} | change)


@pytest.mark.parametrize("counting", ["wire", "packets"])
def test_only_time_with_a_frame_waiting_counts_as_late(counting):
    a, b = Host(1, counting=counting), Host(2, counting=counting)
    link = a.open(2)
    Network([a, b]).run(MS)
    # After a long rest, an answer and data are due at once.
    a.receive(ttp_frame(3, 1, Opcode.PAYLOAD, b"stray"))
    link.send(2048)
    assert [frame["opcode"] for frame in a.sent(FAST.frame_ps // 2)] == ["NACK_NOLINK", "PAYLOAD"]
    assert a.nic.record["late_ps"] == 0
    a.now = int(a.nic.record["free_ps"]) + US
    a.transmit()
    assert a.nic.record["late_ps"] == US
