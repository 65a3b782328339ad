"""`ttpfabric switch`, on capture files."""

import os
import signal
import socket
import struct
import subprocess
import sys
import time
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
from scapy.utils import RawPcapReader

from tests.live_switch.commands import switch_process
from tests.p4runtime import messages as m
from tests.p4runtime.client import Client
from tests.support import command, eventually, ttpfabric

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="live switches need Linux")

JSON = m.FOLDER / "fabric.json"
TO_PORT_1, TO_PORT_2 = 0x7001, 0x7002  # EtherTypes of the program's constant entries


def capture(timed_frames, order="<", magic=0xA1B2C3D4):
    head = struct.pack(f"{order}IHHiIII", magic, 2, 4, 0, 0, 65535, 1)
    return head + b"".join(struct.pack(f"{order}IIII", 5, t, len(f), len(f)) + f for t, f in timed_frames)


def frames_once_there(path, count):
    deadline = time.monotonic() + 60
    while True:
        with RawPcapReader(str(path)) as reader:
            frames = [frame for frame, _ in reader]
        if len(frames) >= count or time.monotonic() > deadline:
            return frames
        time.sleep(0.05)


def test_files_of_either_byte_order_and_precision_are_merged_by_time(tmp_path):
    frames = [m.frame(src=n, ether_type=TO_PORT_2, payload=bytes(n % 1500)) for n in range(3000)]
    timed = list(enumerate(frames))
    (tmp_path / "a_in.pcap").write_bytes(capture(timed[0::2]))
    in_ns = [(time_us * 1000, frame) for time_us, frame in timed[1::2]]
    (tmp_path / "b_in.pcap").write_bytes(capture(in_ns, ">", 0xA1B23C4D))
    flags = ["--use-files", 0, "-i", "1@a", "-i2@b", "--log-console", "--thrift-port", 9090, JSON]
    with switch_process(*flags, cwd=tmp_path) as process:
        frames_once_there(tmp_path / "b_out.pcap", len(frames))
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
        assert "no effect on the embedded switch: --log-console, --thrift-port" in process.stderr.read()
    assert frames_once_there(tmp_path / "b_out.pcap", 0) == frames
    assert frames_once_there(tmp_path / "a_out.pcap", 0) == []


def test_a_damaged_file_is_played_up_to_the_damage_which_is_reported(tmp_path):
    good, giant = m.frame(ether_type=TO_PORT_1), m.frame(ether_type=TO_PORT_1, payload=bytes(20_000))
    whole = capture(enumerate([good, b"", giant, good, good]))
    (tmp_path / "a_in.pcap").write_bytes(whole[:-1])
    with switch_process("--use-files=0", "-i", "1@a", JSON, cwd=tmp_path) as process:
        assert f"a_in.pcap: the frame at byte {len(whole) - 76} is cut off" in process.stderr.readline()
        assert frames_once_there(tmp_path / "a_out.pcap", 2) == [good, good]
        process.terminate()
        assert "1 frames were lost" in process.stderr.read()


def test_the_queue_flags_limit_a_port(tmp_path):
    (tmp_path / "a_in.pcap").write_bytes(capture([]))
    flags = ["--use-files=0", "-i", "1@a", "--no-p4", "--device-id=7", "--", "--cpu-port=255"]
    with (
        switch_process(*flags, "--queue-rate=1", "--queue-depth=2", cwd=tmp_path) as process,
        Client(process.address, device_id=7) as client,
    ):
        client.set_pipeline(m.PROGRAM)
        for number in range(9):
            client.send(packet=m.packet_out(m.frame(src=number), port=1))
        frames_once_there(tmp_path / "a_out.pcap", 2)
        with RawPcapReader(str(tmp_path / "a_out.pcap")) as reader:
            first, second, *_ = (stamp.sec + stamp.usec / 1e6 for _, stamp in reader)
    assert second - first >= 0.999


def test_with_an_empty_cache_it_listens_before_it_compiles_and_calls_wait(tmp_path):
    """p4lang/tutorials gives a switch 10 s to listen, and programs it at once."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        host, port = free.getsockname()

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex((host, port)) == 0

    argv = command("switch", JSON, "--device-id=1", "--cpu-port=255", f"--grpc-server-addr={host}:{port}")
    with subprocess.Popen(argv, env=os.environ | {"TTPFABRIC_CACHE": str(tmp_path)}) as process:
        try:
            eventually(is_listening)
            assert list(tmp_path.glob("functions/*")) == []
            with Client(f"{host}:{port}") as client:
                client.set_pipeline(m.PROGRAM)
                client.send(packet=m.packet_out(b"\0\0frame", port=m.CPU_PORT))
                assert client.receive().packet.payload == b"frame"
            assert list(tmp_path.glob("functions/*"))
        finally:
            process.terminate()


def test_a_script_with_grpc_in_its_name_is_the_switch_and_has_a_version():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (target,) = [target for name, target in project["scripts"].items() if "grpc" in name]
    code = f"import pkgutil; pkgutil.resolve_name({target!r})()"
    printed = subprocess.check_output([sys.executable, "-c", code, "--version"], text=True)
    assert printed == f"{version('ttpfabric')}-ttpfabric\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "give p4c's JSON, or --no-p4"),
        (["--no-p4", "-i", "veth0"], "is not like 1@veth0"),
        (["--no-p4", "-i", "1@a", "-i", "1@b"], "two interfaces"),
        (["--no-p4", "--packet-in", "ipc://x"], "does not have --packet-in"),
        (["--no-p4", "--", "--grpc-server-with-client-auth"], "need --grpc-server-ssl"),
        (["--no-p4", "-i", "255@a", "--cpu-port=255"], "is the CPU port"),
        (["--no-p4", "-i", "1@no-such-thing"], "no network interface named 'no-such-thing'"),
        (["--no-p4", "-i", "1@notes", "--use-files=0"], "notes_in.pcap: not a pcap file"),
        (["notes_in.pcap"], "notes_in.pcap: "),
    ],
)
def test_bad_input_exits_2_with_its_cause(tmp_path, flags, message):
    (tmp_path / "notes_in.pcap").write_text("This is neither a capture nor a program.")
    done = ttpfabric("switch", *flags, cwd=tmp_path)
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (2, True, False)
