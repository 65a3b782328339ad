import json

import pytest

import ttp_p4
from tests.endpoint.bench import CAPTURE_NAMES, capture
from tests.endpoint.samples import fabric_frames
from ttpoe import fabric, wire
from ttpoe.layers import ARP, TTP, Ether, IntMD, TelemetryReport, TTPoE, ttp_frame
from ttpoe.wire import Opcode


@pytest.mark.parametrize("name", CAPTURE_NAMES)
def test_the_layers_read_every_capture_and_build_the_same_bytes_again(name):
    for frame, note in capture(name):
        packet = Ether(frame)
        ttp = packet[TTP]
        assert (ttp.vc, ttp.txid, ttp.rxid) == (note["vc"], note["txid"], note["rxid"])
        assert ttp.opcode == Opcode.__members__.get(note["opcode"], 11)
        assert (len(packet["Raw"].load) if "Raw" in packet else 0) == note["payload_len"]
        assert (packet[TTPoE].src_node if TTPoE in packet else None) == note["src_node"]
        packet.clear_cache()
        assert bytes(packet) == frame


def test_a_built_frame_is_the_modules_byte_for_byte():
    for frame, note in capture("basic-vc2"):
        fields = {key: note[key] for key in ("vc", "txid", "rxid")}
        payload = frame[60 : 60 + note["payload_len"]]
        assert (
            bytes(ttp_frame(note["src_node"], note["dst_node"], Opcode[note["opcode"]], payload, **fields))
            == frame
        )


def test_the_fabrics_layers_fill_in_types_and_lengths_and_read_back():
    frames = {name: Ether(bytes(frame)) for name, frame in fabric_frames().items()}
    # Version 2, four words a hop, five hops left, four instructions, and our domain with its own.
    assert bytes(frames["sampled"][IntMD])[:13].hex(" ", -4) == "0c200004 05f00074 74800000 00"
    assert [hop.node for hop in frames["report"][IntMD].hops] == [12, 11]
    assert frames["report"][TelemetryReport].words == 18 + 12
    assert (frames["over_ip"][TTP].rxid, frames["over_ip"]["UDP"].chksum) == (77, 0)
    assert frames["flood"][ARP].pdst == "10.0.0.2"


def test_our_numbers_are_those_of_the_p4_program():
    program = ttp_p4.load()
    assert program.constants("Opcode") == Opcode.__members__
    assert program.constants("Kind") == fabric.Kind.__members__
    assert program.constants("Congestion") == {name: bit for bit, name in wire.CONGESTION_NAMES.items()}
    assert program.constants("Magic") == {"SIGNATURE": wire.SIGNATURE, "INT_DOMAIN": fabric.INT_DOMAIN}
    assert program.constants("Mac")["CONTROLLER"].to_bytes(6) == wire.CONTROLLER_MAC
    units = program.constants("Unit")
    assert 1 << units["FULL_LOAD_BITS"] == wire.FULL_LOAD
    assert units["WIRE_OVERHEAD_BYTES"] == wire.WIRE_OVERHEAD_BYTES
    types = program.constants("EtherType")
    assert (types["TTP"], types["TAG"]) == (wire.ETHERTYPE, fabric.TAG_ETHERTYPE)


def test_our_layouts_are_those_of_the_p4_program():
    headers = {
        header["name"]: [(name, bits) for name, bits, *_ in header["fields"]]
        for header in json.loads(ttp_p4.load().json)["header_types"]
    }
    assert headers["tag_t"] == list(fabric.TAG.items())
    assert headers["int_shim_t"] + headers["int_md_t"] == list(fabric.INT_MD.items())
    assert headers["int_hop_t"] == list(fabric.INT_HOP.items())
    assert headers["report_t"] == list(fabric.REPORT.items())
