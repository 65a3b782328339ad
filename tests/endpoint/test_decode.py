import gzip
import io
import json
import struct
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scapy.utils import wrpcap, wrpcapng
from typer.testing import CliRunner

from tests.endpoint.bench import CAPTURE_NAMES, CAPTURES, capture
from tests.endpoint.samples import fabric_frames
from tests.support import command
from ttp_lab.cli import app
from ttpoe.capture import CaptureError, read_frames
from ttpoe.decode import decode_frame, describe
from ttpoe.layers import ARP, Ether, FabricTag

KEYS = ("opcode", "vc", "txid", "rxid", "src_node", "dst_node", "payload_len")
BASIC = CAPTURES / "basic-vc0.pcap"


def decode(path, *options):
    return CliRunner().invoke(app, ["decode", str(path), *options], catch_exceptions=False)


def decoded(path):
    return [json.loads(line) for line in decode(path, "--json").stdout.splitlines()]


def essentials(frames):
    return [[frame[key] for key in KEYS] for frame in frames]


def pcap(frames, order="<", magic=0xA1B2C3D4, link_type=1):
    records = (struct.pack(order + "IIII", 7, 250_000, len(frame), len(frame)) + frame for frame in frames)
    return struct.pack(order + "IHH8xII", magic, 2, 4, 65535, link_type) + b"".join(records)


@pytest.mark.parametrize("name", CAPTURE_NAMES)
def test_it_agrees_with_every_capture(name):
    assert essentials(decoded(CAPTURES / f"{name}.pcap")) == essentials(note for _, note in capture(name))


def test_every_kind_of_file_reads_alike(tmp_path):
    frames, path = [frame for frame, _ in capture("basic-vc0")], tmp_path / "capture"
    wrpcapng(str(path), [Ether(frame) for frame in frames])
    files = [
        path.read_bytes(),
        path.read_bytes() * 2,
        gzip.compress(BASIC.read_bytes()),
        pcap(frames, ">"),
        pcap([bytes(6) + frame[6:12] + bytes(2) + frame[12:] for frame in frames], link_type=113),
        pcap([frame[12:14] + bytes(10) + frame[6:14] + frame[14:] for frame in frames], link_type=276),
        pcap([frame[:12] + b"\x81\0\0\5" + frame[12:] for frame in frames]),
    ]
    for index, content in enumerate(files):
        path.write_bytes(content)
        assert essentials(decoded(path)) == essentials(decoded(BASIC)) * (2 if index == 1 else 1)


@pytest.mark.parametrize("link_type", [113, 276])
@pytest.mark.parametrize(("address_bytes", "source"), [(6, "98:ed:5c:00:00:07"), (0, None)])
def test_an_address_that_a_cooked_capture_lacks_is_not_invented(tmp_path, link_type, address_bytes, source):
    frame, path = capture("basic-vc0")[0][0], tmp_path / "capture"
    address = bytes.fromhex("98ed5c000007")[:address_bytes]
    heads = {
        113: struct.pack("!HHH8s2s", 0, 1, address_bytes, address, frame[12:14]),
        276: struct.pack("!2s2xIHBB8s", frame[12:14], 2, 1, 0, address_bytes, address),
    }
    path.write_bytes(pcap([heads[link_type] + frame[14:]], link_type=link_type))
    (fields,), whole = decoded(path), decode_frame(frame)
    assert (fields["src"], fields["dst"], fields["dst_node"]) == (source, None, whole["dst_node"])
    shown = source or f"node {whole['src_node']:06x}"
    assert f"{shown} > node {whole['dst_node']:06x} " in decode(path).stdout


def test_times_are_read_at_the_files_resolution(tmp_path):
    frame, path = Ether(capture("basic-vc0")[0][0]), tmp_path / "capture"
    path.write_bytes(pcap([bytes(frame)], magic=0xA1B23C4D))
    assert decoded(path)[0]["time_s"] == 7.00025
    frame.time = 12.5
    wrpcapng(str(path), [frame])
    assert decoded(path)[0]["time_s"] == 12.5


def test_the_fabrics_headers_are_shown_and_other_frames_are_counted(tmp_path):
    wrpcap(str(tmp_path / "fabric.pcap"), [Ether(bytes(60)) / ARP(bytes(28)), *fabric_frames().values()])
    sampled, over_ip, flood, report = decoded(tmp_path / "fabric.pcap")
    assert (sampled["frame"], sampled["txid"], sampled["payload_len"], sampled["dst_node"]) == (2, 77, 100, 9)
    assert (sampled["tag"]["kind"], sampled["tag"]["route"]) == ("DATA", [4, 2, 0, 0, 0, 1])
    assert [(hop["node"], hop["queue_frames"]) for hop in sampled["int"]["hops"]] == [(12, 300), (11, 5)]
    assert (over_ip["opcode"], over_ip["src_node"], over_ip["dst_ip"]) == ("ACK", None, "10.0.0.3")
    assert (flood["opcode"], flood["tag"]["kind"]) == (None, "FLOOD")
    assert (report["protocol"], report["report"]["sequence"], report["txid"]) == ("report", 41, 77)
    assert report["int"] == sampled["int"] and report["int"]["link_bytes"] == 123456
    result = decode(tmp_path / "fabric.pcap")
    assert (
        "len=100 MARKED | tag DATA route=4.2.0.0.0.1 | INT node 11 port 1>3 queue 5 2us, node 12"
        in result.stdout
    )
    assert result.stderr == "1 of 5 frames had neither TTPoE nor INT.\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (b"opcode,vc\n", "not a pcap or pcapng"),
        (BASIC.read_bytes()[:-5], "after frame 16: the file is cut off"),
        (gzip.compress(BASIC.read_bytes())[:-20], "ended before"),
        (pcap([bytes(64)], link_type=105), "link type 105 is not Ethernet"),
        (pcap([]) + b"\xff" * 16, "claims 4294967295 bytes"),
    ],
    ids=["empty", "text", "cut", "cut gzip", "wifi", "huge"],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, content, cause):
    (tmp_path / "bad.pcap").write_bytes(content)
    with pytest.raises(CaptureError, match=f"bad.pcap: .*{cause}"):
        decode(tmp_path / "bad.pcap")


def test_the_command_reads_a_pipe_and_exits_2_after_printing_what_came_before_the_damage():
    result = subprocess.run(command("decode", "-"), input=BASIC.read_bytes()[:-5], capture_output=True)
    assert (result.returncode, len(result.stdout.splitlines())) == (2, 16)
    assert b"Traceback" not in result.stderr


CHANGES = st.lists(st.tuples(st.integers(0, 10_000), st.integers(0, 255)), max_size=4)


def mangle(content, changes, size):
    data = bytearray(content)
    for position, value in changes:
        data[position % len(data)] = value
    return bytes(data[:size])


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(st.sampled_from([bytes(frame) for frame in fabric_frames().values()]), CHANGES, st.integers(0, 300))
def test_any_mangled_frame_is_described_or_passed_over(frame, changes, size):
    fields = decode_frame(mangle(frame, changes, size))
    assert fields is None or (set(KEYS) <= set(fields) and "\n" not in describe(fields))


def test_a_path_number_after_the_tag_is_read_and_stepped_over():
    plain = Ether(capture("basic-vc0")[0][0])
    tagged = Ether(src=plain.src, dst=plain.dst) / FabricTag(has_number=1, path_number=513) / plain.payload
    fields = decode_frame(bytes(tagged))
    assert fields.pop("tag")["path_number"] == 513
    assert fields == decode_frame(bytes(plain))


def test_a_frame_in_a_buffer_reads_like_its_bytes():
    frame = bytes(next(iter(fabric_frames().values())))
    assert decode_frame(frame)["tag"]
    assert decode_frame(bytearray(frame)) == decode_frame(frame)


def test_any_mangled_file_is_read_or_refused(tmp_path):
    path = tmp_path / "capture"
    wrpcapng(str(path), list(fabric_frames().values())[1:3])

    @settings(max_examples=200, deadline=None, derandomize=True, database=None)
    @given(st.sampled_from([path.read_bytes(), BASIC.read_bytes()[:264]]), CHANGES, st.integers(0, 600))
    def check(content, changes, size):
        stream = io.BufferedReader(io.BytesIO(mangle(content, changes, size)))
        try:
            assert len(list(read_frames(stream, "mangled"))) <= 3
        except CaptureError as error:
            assert str(error).startswith("mangled: ")

    check()
