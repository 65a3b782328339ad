"""Restarts, reconnections and stale ids of Tesla's module, from captures and from a scripted peer."""

import asyncio
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.endpoint.bench import RXID_AT, Host
from tests.endpoint.module import Module, recorded
from tests.endpoint.test_live import SETTINGS, A, cable, run
from ttpoe.core.entry import Call, invoke
from ttpoe.core.records import Failure, State
from ttpoe.decode import decode_frame
from ttpoe.layers import TTP, Ether, TTPoE, ttp_frame
from ttpoe.live import Endpoint
from ttpoe.wire import Opcode

DATA = random.Random(1).randbytes(3500)


def answers(host, *frames):
    for frame in frames:
        host.receive(frame)
    return [(frame["opcode"], frame["txid"], frame["rxid"]) for frame in host.sent()]


def abort(link):
    invoke(Call.ABORT_LINK, link.address, link.host.now)


def talking(opener, tag_seq=1, ours=b"", theirs=()):
    host = Host(1)
    module = Module(host, tag_seq)
    module.open() if opener == "module" else host.open(2)
    module.run()
    host.links[0].send(ours)
    module.write(*theirs)
    module.run()
    return host, module


@pytest.mark.parametrize(("name", "opening"), [("first-id-4-loses-data", 2), ("our-restart-loses-data", 13)])
def test_our_data_starts_after_the_last_id_that_the_module_took(name, opening):
    host = Host(1)
    answers(host, recorded(name)[opening])
    host.links[0].send(DATA)
    assert [txid for _, txid, _ in answers(host)] == [4, 5, 6, 7]


def test_the_modules_ids_go_on_after_we_reconnect():
    host, frames = Host(1), recorded("reconnect-loses-its-data")
    link = host.open(2)
    ((_, our_id, _),) = answers(host)
    answers(host, frames[11][:RXID_AT] + our_id.to_bytes(4) + frames[11][60:])
    assert answers(host, frames[20], frames[22], frames[24])[1:] == [("ACK", 0, 3), ("ACK", 0, 3)]
    assert link.read() == frames[20][60:160]


def test_a_close_with_a_stale_id_is_acknowledged():
    host, frames = Host(1), recorded("stale-close-hangs")
    answers(host, frames[7], frames[9])
    assert answers(host, frames[11]) == [("CLOSE_ACK", 0, 556)]
    assert (host.links[0].state, host.links[0].failure) == (State.CLOSED, Failure.NONE)


def test_a_restart_before_the_module_has_sent_anything_resets_the_link():
    host, frames = Host(1), recorded("its-restart-is-unreachable")
    answers(host, frames[2])
    host.links[0].send(2000)
    answers(host)
    answers(host, frames[6], frames[7], frames[8])
    message = host.links[0].send(DATA)
    answers(host)
    answers(host, frames[11])
    assert message["failure"] == Failure.RESET


def test_a_close_that_gave_up_on_data_is_no_clean_end():
    host, module = talking("module")
    module.say(Opcode.PAYLOAD, b"after one that it dropped", txid=3)
    module.say(Opcode.CLOSE)
    assert (answers(host)[-1][0], host.links[0].failure) == ("CLOSE_ACK", Failure.RESET)


def test_a_peer_that_does_start_at_0_loses_none_of_its_first_frames():
    host, module = talking("host")
    for txid in (1, 2, 3, 0, 1, 2, 3):
        module.say(Opcode.PAYLOAD, b"abcd"[txid : txid + 1], txid=txid)
    assert host.links[0].read() == b"abcd"


@pytest.mark.parametrize("opener", ["module", "host"])
@pytest.mark.parametrize("theirs", [(), (b"a",), (b"a", b"b")])
def test_a_late_copy_of_the_modules_first_open_changes_nothing(opener, theirs):
    host, module = talking(opener, ours=DATA, theirs=theirs)
    module.say(Opcode.OPEN, txid=1, rxid=1)
    host.frames()  # a module that is open would rewind at our OPEN_ACK, so that is lost
    module.say(Opcode.NACK, rxid=module.taken_id)
    (link,) = host.links
    link.send(DATA)
    module.write(b"c")
    module.run()
    assert (link.state, module.received, link.read()) == (State.OPEN, 2 * DATA, b"".join(theirs) + b"c")


def test_an_open_that_crosses_our_lost_ack_keeps_the_link():
    host, module = talking("module", theirs=[b"a"])
    module.write(b"b")
    host.frames()
    module.open()
    module.run()
    assert [(link.state, link.read()) for link in host.links] == [(State.OPEN, b"ab")]


@pytest.mark.parametrize("opener", ["module", "host"])
@pytest.mark.parametrize("theirs", [(), (b"a",), (b"a", b"b")])
def test_a_restarted_module_gets_a_new_link_at_once(opener, theirs):
    host, _ = talking(opener, ours=DATA, theirs=theirs)
    module = Module(host)
    module.open()
    module.run()
    old, new = host.links
    new.send(DATA)
    module.write(b"c")
    module.run()
    assert (old.failure, module.received, new.read()) == (Failure.RESET, DATA, b"c")


def test_a_module_that_restarts_with_a_higher_tag_seq_takes_all_our_data():
    host, _ = talking("module", theirs=(b"a", b"b", b"c"))
    module = Module(host, tag_seq=3)
    module.open()
    old, new = host.links
    new.send(DATA)
    module.run()
    assert (old.failure, module.received) == (Failure.RESET, DATA)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    opener=st.sampled_from(["module", "host"]),
    tag_seq=st.sampled_from([0, 1, 3, 70_000]),
    actions=st.lists(st.sampled_from(["send", "write", "set target", "reconnect", "restart"]), max_size=10),
)
def test_nothing_is_lost_or_repeated_when_we_restart_or_either_end_opens_again(opener, tag_seq, actions):
    host, module = talking(opener, tag_seq)
    lives, sent, written = [host], b"", b""
    for number, action in enumerate(actions):
        links = [link for link in host.links if link.state == State.OPEN]
        if action == "send":
            message = host.open(2).send(data := DATA[number:])
            sent += data
        elif action == "write":
            module.write(data := bytes([number]))
            written += data
        elif action == "set target":
            module.open()
        elif action == "reconnect":
            abort(host.open(2)) if links else None
            host.open(2)
        else:
            lives.append(host := Host(1, seed=number))
            module.host = host
        module.run()
        assert action != "send" or message["done_bytes"] == len(data)
        assert action in ("reconnect", "restart") or all(link.state == State.OPEN for link in links)
    assert module.received == sent
    assert b"".join(link.read() for life in lives for link in life.links) == written


def through_gateway(node, opcode, payload=b"", **fields):
    frame = ttp_frame(9, 1, opcode, payload, **fields)
    frame[TTPoE].gateway, frame[TTPoE].src_node = 1, node
    return bytes(frame)


def test_data_from_behind_a_gateway_never_enters_the_gateways_own_link():
    host = Host(1)
    answers(host, ttp_frame(9, 1, Opcode.OPEN, txid=1, rxid=1))
    assert answers(host, through_gateway(0x20, Opcode.PAYLOAD, b"stray", txid=2)) == []
    assert host.links[0].read() == b""


def test_a_node_behind_a_gateway_is_refused_by_name(caplog):
    async def main():
        near, far = cable()
        far.setblocking(False)
        async with Endpoint(near, SETTINGS, mac=A) as endpoint:
            far.recv(2048)  # its announcement
            far.send(through_gateway(0xABCDEF, Opcode.OPEN, txid=1, rxid=1))
            reply = await asyncio.get_running_loop().sock_recv(far, 2048)
            while not caplog.messages:
                await asyncio.sleep(0.01)
            assert endpoint.links == []
        far.close()
        return reply

    reply = run(main())
    header = decode_frame(reply)
    assert (header["dst"], header["src_node"], header["dst_node"]) == ("98:ed:5c:00:00:09", 1, 0xABCDEF)
    assert (Ether(reply)[TTPoE].gateway, Ether(reply)[TTP].opcode) == (1, Opcode.OPEN_NACK)
    assert "node abcdef behind the gateway 98:ed:5c:00:00:09" in caplog.messages[0]
