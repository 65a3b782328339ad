"""`decode`, the Scapy layers and Wireshark on the frames of real endpoints that use lanes."""

import shutil

import pytest

from tests.controller.fabrics import SMALL, booted, step_s
from tests.endpoint.test_wireshark import tshark  # noqa: F401
from ttp_lab.flows import Flows
from ttpoe import extensions, wire
from ttpoe.decode import decode_frame, describe
from ttpoe.layers import TTP, Chunk, Ether, ttp_frame
from ttpoe.wire import Opcode

SIZE_BYTES = 200_000


@pytest.fixture(scope="module")
def frames():
    """An OPEN, and then a write on VC 1 over two lanes, as its receiver gets them."""
    fabric = booted(SMALL)
    arrived = fabric.watch("h2", 1)
    step_s(fabric, fabric.connect(Flows.of([0], [2], SIZE_BYTES, vc=1)))
    return [each.data for each in arrived if TTP in Ether(each.data)]


def test_decode_shows_the_offer_and_each_chunk_on_its_lane(frames):
    opening, *rest = map(decode_frame, frames)
    assert (opening["opcode"], opening["lane"]) == ("OPEN", None)
    assert describe(opening).endswith(f"WANT_LANES | offer lanes={wire.MAX_LANES} payload=1024")
    payloads = [fields for fields in rest if fields["payload_len"] > wire.LONG_CHUNK_BYTES]
    assert {(fields["vc"], fields["lane"]) for fields in payloads} == {(1, 1), (1, 2)}
    first = payloads[0]["chunk"]
    assert (first["flags"], first["size"], payloads[-1]["chunk"]["flags"]) == (["LONG"], SIZE_BYTES, [])
    indexes = sorted(fields["chunk"]["index"] for fields in payloads)
    assert indexes == list(range(-(-SIZE_BYTES // first["stride"])))
    assert " vc=1 lane=" in describe(payloads[0])
    assert describe(payloads[0]).endswith(f"LONG start=0 size={SIZE_BYTES}")


def test_the_layers_agree_and_build_the_same_bytes_again(frames):
    for frame in frames:
        packet, fields = Ether(frame), decode_frame(frame)
        ttp = packet[TTP]
        assert (ttp.channel, ttp.lane or None) == (fields["vc"], fields["lane"])
        assert (ttp.offer.fields if ttp.offer else None) == fields.get("offer")
        assert (Chunk in packet) == ("chunk" in fields)
        for name, value in fields.get("chunk", {}).items():
            read = packet[Chunk].getfieldval(name)
            assert (list(read) if name == "flags" else read) == value
        packet.clear_cache()
        assert bytes(packet) == frame


@pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")
def test_wireshark_agrees(frames, tshark):  # noqa: F811
    names = ["vc", "lane", "offer.session", "offer.lanes", "offer.payload_bytes"]
    names += [f"chunk.{name}" for name in (*extensions.CHUNK, *extensions.WRITE) if name != "flags"]
    for frame, row in zip(frames, tshark(frames, [f"ttpoe.{name}" for name in names]), strict=True):
        fields = decode_frame(frame)
        for name, shown in zip(names, row.values(), strict=True):
            part, _, key = name.rpartition(".")
            assert (int(shown, 0) if shown else None) == (fields.get(part, {}) if part else fields).get(key)
    cut_off = [frame[:size] for frame in frames[:2] for size in range(wire.HEADER_BYTES, 100)]
    assert not any(row["_ws.lua.error"] for row in tshark(cut_off, ["_ws.lua.error"]))


def test_without_our_signature_the_same_bits_mean_nothing():
    frame = ttp_frame(1, 2, Opcode.PAYLOAD, bytes(40), opcode_reserved=3, vc=6)
    fields, packet = decode_frame(bytes(frame)), Ether(bytes(frame))
    assert (fields["vc"], fields["lane"], "chunk" in fields) == (6, None, False)
    assert (packet[TTP].channel, packet[TTP].lane, Chunk in packet) == (6, 0, False)
