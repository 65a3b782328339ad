"""One link against a scripted peer, or against another of ours."""

from itertools import pairwise

import pytest

from tests.endpoint.bench import CONGESTION_AT, FAST, MS, OPCODE_AT, TXID_AT, US, Host, Network, trimmed
from ttpoe import wire
from ttpoe.core.records import NEVER, Failure, State
from ttpoe.layers import ttp_frame
from ttpoe.wire import Opcode

KB = 1024
TIMEOUT = FAST.timeout_ps


class Script:
    """Node 2, which has accepted the link of our node 1. Frames are numbered from 0."""

    def __init__(self, signed=False, first_id=700, **changes):
        self.host = Host(1, **{"cc": "fixed"} | changes)
        self.link, self.signed = self.host.open(2), signed
        self.first = self.host.sent()[0]["txid"] + 1
        self.say(Opcode.OPEN_ACK, txid=first_id, rxid=self.first - 1)

    def say(self, opcode, payload=b"", **fields):
        self.host.receive(ttp_frame(2, 1, opcode, payload, signature=wire.SIGNATURE * self.signed, **fields))

    def answer(self, opcode, number, **fields):
        self.say(opcode, rxid=self.first + number, **fields)

    def numbers(self, duration_ps=20 * US):
        return [f["txid"] - self.first for f in self.host.sent(duration_ps) if f["opcode"] == "PAYLOAD"]

    def heard(self, duration_ps=20 * US):
        return [(f["opcode"], f["txid"], f["rxid"]) for f in self.host.sent(duration_ps)]


def pair(carry=lambda frame: [6 * US], **changes):
    a, b = Host(1, **changes), Host(2, **changes)
    return a, b, Network([a, b], carry)


def test_an_ack_is_cumulative_and_a_message_ends_with_its_last_byte():
    peer = Script()
    first, second = peer.link.send(2 * KB + 1), peer.link.send(KB)
    assert [frame["payload_len"] for frame in peer.host.sent()] == [KB, KB, 1, KB]
    peer.answer(Opcode.ACK, 1)
    assert (first["done_bytes"], first["end_ps"]) == (2 * KB, 0)
    peer.answer(Opcode.ACK, 3)
    assert first["end_ps"] == second["end_ps"] == peer.host.now


@pytest.mark.parametrize("number", [-2, -1, 3, 10**6])
def test_an_ack_for_no_frame_in_flight_changes_nothing(number):
    peer = Script()
    message = peer.link.send(3 * KB)
    peer.numbers()
    peer.answer(Opcode.ACK, number)
    assert (message["done_bytes"], peer.numbers()) == (0, [])


@pytest.mark.parametrize("named", [2, 1], ids=["specification", "module"])
def test_a_gap_is_replayed_once_however_many_nacks_report_it(named):
    peer = Script()
    peer.link.send(5 * KB)
    peer.numbers()
    peer.answer(Opcode.ACK, 1)
    peer.answer(Opcode.NACK, named)
    assert peer.numbers() == [2, 3, 4]
    peer.answer(Opcode.NACK, named)
    assert peer.numbers() == []


def test_an_incoming_payload_leaves_the_retransmission_timer_running():
    peer = Script()
    peer.link.send(10)
    peer.numbers()
    peer.say(Opcode.PAYLOAD, b"hello", txid=700)
    assert peer.numbers(TIMEOUT) == [0]


def test_a_replay_waits_out_full_queues_backs_off_and_ends_in_an_error():
    peer = Script(give_up_s=0.05)
    message = peer.link.send(10)
    times = [frame["time"] for frame in peer.host.sent(100 * MS)]
    gaps = [(later - earlier) / TIMEOUT for earlier, later in pairwise(times)]
    assert 7 * FAST.buffer_frames * FAST.frame_ps < TIMEOUT < 400 * US
    assert gaps[:8] == [1, 1, 1, 2, 4, 8, 16, 16]
    assert (message["failure"], peer.link.state) == (Failure.UNREACHABLE, State.CLOSED)
    assert 50 * MS <= message["end_ps"] < 57 * MS
    assert peer.host.next_time() == NEVER


@pytest.mark.parametrize("signed", [False, True])
def test_an_overdue_ack_brings_checks_that_name_the_oldest_frame_and_back_off(signed):
    peer = Script(signed)
    peer.link.send(3 * KB)
    peer.numbers(US)
    peer.answer(Opcode.ACK, 0)
    sent = peer.host.sent(TIMEOUT - US)
    checks = [frame for frame in sent if frame["opcode"] == "CHECK"]
    assert {f["rxid"] - peer.first for f in checks} == ({1} if signed else set())
    questions = {(f["opcode"], f["txid"] - peer.first) for f in sent if f not in checks}
    assert questions == ({("PAYLOAD", 2)} if signed else set())  # after the last frame
    gaps = [round((b["time"] - a["time"]) / FAST.overdue_ps) for a, b in pairwise(checks)]
    assert gaps == ([1, 1, 1, 2, 4, 8] if signed else [])


def test_a_check_that_comes_back_as_a_nack_starts_the_replay_at_once():
    peer = Script(signed=True)
    peer.link.send(2 * KB)
    check = peer.host.sent(3 * FAST.overdue_ps)[2]
    peer.say(Opcode.NACK, txid=check["txid"], rxid=check["rxid"], congestion=wire.TRIMMED)
    assert (peer.numbers(US), peer.link.counters.timeouts) == ([0, 1], 0)


def test_acks_that_come_slowly_but_evenly_bring_no_checks():
    opcodes = []
    a, _, network = pair(lambda frame: opcodes.append(frame[OPCODE_AT]) or [40 * US], cc="fixed")
    link = a.open(2)
    link.send(KB)
    network.run(MS)
    opcodes.clear()
    for _ in range(40):
        link.send(KB)
        network.run(50 * US)
    assert opcodes.count(Opcode.ACK) >= 38 and opcodes.count(Opcode.CHECK) <= 4


def test_an_open_that_nobody_answers_fails_its_messages():
    host = Host(1, give_up_s=0.01)
    message = host.open(2).send(10)
    assert {frame["opcode"] for frame in host.sent(20 * MS)} == {"OPEN"}
    assert message["failure"] == Failure.UNREACHABLE


def test_an_open_is_retried_four_times_a_second_however_slow_the_cable():
    host = Host(1, rate_bps=1e6)
    host.open(2)
    assert len(host.sent(1100 * MS)) == 5


def test_a_full_nic_refuses_links_at_both_ends():
    a, b = Host(1), Host(2, max_links=1)
    first, second = a.open(2, vc=0), a.open(2, vc=1)
    Network([a, b]).run(MS)
    assert (first.state, second.failure, b.open(3)) == (State.OPEN, Failure.REFUSED, None)


@pytest.mark.parametrize("dialect", ["specification", "module"])
def test_nack_nolink_fails_the_link(dialect):
    peer = Script()
    message = peer.link.send(10)
    peer.numbers()
    peer.say(Opcode.NACK_NOLINK, rxid=peer.first if dialect == "specification" else 0)
    assert message["failure"] == peer.link.send(1)["failure"] == Failure.RESET


@pytest.mark.parametrize("first_id", [0, 2], ids=["specification", "module"])
def test_an_open_ack_with_id_0_serves_both_meanings(first_id):
    peer = Script(first_id=0)
    for number, letter in enumerate([b"a", b"b", b"c"]):
        peer.say(Opcode.PAYLOAD, letter, txid=first_id + number)
    assert peer.link.read() == b"abc"


def test_a_restarted_module_gets_an_error_and_not_an_ack_for_data_that_was_thrown_away():
    host = Host(1)
    for data in (b"before", b"after"):
        host.receive(ttp_frame(2, 1, Opcode.OPEN, txid=1))
        host.receive(ttp_frame(2, 1, Opcode.PAYLOAD, data, txid=2))
    assert [frame["opcode"] for frame in host.sent()] == ["OPEN_ACK", "ACK", "OPEN_ACK", "NACK_NOLINK"]
    assert (host.links[0].read(), host.links[0].failure) == (b"before", Failure.RESET)


def test_a_close_waits_for_the_data_that_a_close_nack_announced():
    peer = Script()
    peer.link.close()
    assert peer.heard() == [("CLOSE", peer.first, 699)]
    peer.say(Opcode.CLOSE_NACK, txid=700, rxid=peer.first)
    assert peer.heard(3 * TIMEOUT) == []
    peer.say(Opcode.PAYLOAD, b"last", txid=700)
    assert peer.heard(2 * TIMEOUT)[:2] == [("ACK", 0, 700), ("CLOSE", peer.first, 700)]
    peer.say(Opcode.CLOSE_ACK, rxid=peer.first)
    assert (peer.link.state, peer.link.failure, peer.link.read()) == (State.CLOSED, Failure.NONE, b"last")


def test_a_close_that_overtook_data_asks_for_the_data():
    peer = Script()
    peer.say(Opcode.CLOSE, txid=702)
    assert (peer.heard(), peer.link.state) == ([("NACK", 0, 700)], State.OPEN)


def test_closing_lets_the_peer_finish_and_refuses_new_messages():
    a, b, network = pair()
    ours = a.open(2)
    network.run(MS)
    theirs = b.links[0]
    message = theirs.send(b"x" * 50_000)
    ours.close()
    assert ours.send(b"late")["failure"] == Failure.CLOSED
    network.run(MS)
    assert (message["failure"], len(ours.read())) == (0, 50_000)
    assert [(link.state, link.failure) for link in (ours, theirs)] == [(State.CLOSED, Failure.NONE)] * 2


@pytest.mark.parametrize("over_ip", [False, True])
def test_opens_that_cross_make_one_link(over_ip):
    a, b, network = pair()
    ours, theirs = a.open(2, over_ip=over_ip), b.open(1, over_ip=over_ip)
    ours.send(b"ping"), theirs.send(b"pong")
    network.run(100 * US)
    assert (theirs.read(), ours.read(), len(a.links), len(b.links)) == (b"ping", b"pong", 1, 1)


def test_a_receiver_that_does_not_read_holds_up_its_sender_for_any_time_and_then_wakes_it():
    a, b, network = pair(give_up_s=0.005)
    data = bytes(range(256)) * 400
    message = a.open(2).send(data)
    network.run(50 * MS)
    assert (message["done_bytes"], message["failure"]) == (1 << 16, 0)
    assert a.links[0].counters.replayed_frames < 150
    b.links[0].read()
    network.run(40 * US)
    assert b.links[0].read() == data


def test_a_waiting_reader_keeps_a_silent_peer_and_notices_a_dead_one():
    alive = [6 * US]
    a, b, network = pair(lambda frame: alive, give_up_s=0.005)
    a.open(2)
    network.run(MS)
    b.links[0].watch()
    network.run(50 * MS)
    assert (b.links[0].state, a.links[0].counters.delivered_frames) == (State.OPEN, 0)
    alive.clear()
    network.run(20 * MS)
    assert b.links[0].failure == Failure.UNREACHABLE


def test_expected_messages_finish_as_their_bytes_arrive():
    a, b, network = pair()
    ours = a.open(2)
    network.run(MS)
    first, second = b.links[0].expect(3000), b.links[0].expect(3000)
    ours.send(4000)
    network.run(MS)
    assert (first["end_ps"] > 0, second["end_ps"], second["done_bytes"]) == (True, 0, 1000)


@pytest.mark.parametrize("signed", [True, False])
def test_drain_holds_back_new_frames_until_none_is_in_flight_but_only_if_signed(signed):
    peer = Script(signed)
    peer.link.send(1000 * KB)
    window = len(peer.numbers())
    peer.answer(Opcode.ACK, 9, congestion=wire.DRAIN)
    assert len(peer.numbers()) == (0 if signed else 10)
    peer.answer(Opcode.ACK, window - 1 + (0 if signed else 10), congestion=wire.DRAIN)
    assert len(peer.numbers()) >= window


def test_a_trimmed_frame_is_replayed_with_half_of_what_got_through_and_its_nack_acknowledges_nothing():
    peer = Script(signed=True, cc="fixed")
    message = peer.link.send(20 * KB)
    frames = [frame for _, frame in peer.host.frames()]
    peer.host.receive(trimmed(frames[8]))
    assert (peer.numbers(), message["done_bytes"]) == ([], 0)
    peer.host.receive(trimmed(frames[9]))
    peer.answer(Opcode.ACK, 7)
    assert peer.numbers() == [8, 9, 10, 11, 12, 13, 14]


def test_a_replay_that_is_lost_too_needs_no_timeout():
    losses = []

    def carry(frame):
        number = int.from_bytes(frame[TXID_AT:56]) - int(link.record["first_id"])
        if frame[OPCODE_AT] == Opcode.PAYLOAD and number == 5 and len(losses) < 3:
            losses.append(number)
            return []
        return [6 * US]

    a, b, network = pair(carry)
    link = a.open(2)
    message = link.send(40 * KB)
    network.run(TIMEOUT)
    assert (len(losses), message["done_bytes"], link.counters.timeouts) == (3, 40 * KB, 0)
    assert b.links[0].counters.reordered_frames == 0


def test_marks_overtaking_and_round_trips_are_counted():
    delays = iter([6 * US, 7 * US])

    def carry(frame):
        if frame[OPCODE_AT] != Opcode.PAYLOAD:
            return [6 * US]
        frame[CONGESTION_AT] |= wire.MARKED
        return [next(delays, 6 * US)]

    a, b, network = pair(carry)
    link = a.open(2)
    link.send(4 * KB)
    network.run(MS)
    counters = b.links[0].counters
    assert (counters.delivered_frames, counters.reordered_frames, counters.gap_frames) == (4, 1, 2)
    assert counters.marked_frames == link.counters.sent_frames == 4 + link.counters.replayed_frames
    assert a.nic.latency(link.address).percentile_s(50) == pytest.approx(12e-6, rel=0.02)
