"""Switches on veths, in a network namespace made for the test."""

import contextlib
import os
import shutil
import socket
import struct
import subprocess
import sys
import threading
import time
from functools import partial

import pytest
from scapy.utils import RawPcapReader

from tests import support
from tests.p4runtime import messages as m
from tests.p4runtime.client import Client
from tests.p4runtime.messages import delete, entry, exact, frame, insert, modify
from ttp_lab.live.system.namespace import Namespace

if sys.platform != "linux":
    pytest.skip("live switches need Linux", allow_module_level=True)

from ttp_switch.live.config import ConfigError, SwitchConfig
from ttp_switch.live.host import SwitchHost

PORTS = {1: "port1", 2: "port2", 3: "port3"}
PACKET_AUXDATA, SOL_PACKET, SO_RCVBUFFORCE, ETH_P_ALL = 8, 263, 33, 3


class Lab:
    """The switches' side of each cable is portN, and ours is testN."""

    def __init__(self, namespace, stack):
        self._namespace = namespace
        with namespace.entered():
            for number, name in PORTS.items():
                self.ip(f"link add {name} mtu 20000 type veth peer name test{number} mtu 20000")
                for end in (name, f"test{number}"):
                    self.ip(f"link set {end} addrgenmode none")  # or IPv6 would chatter
                    self.ip(f"link set {end} up")
            self.host = stack.enter_context(SwitchHost())

    @contextlib.contextmanager
    def listening(self):
        with contextlib.ExitStack() as stack:
            with self._namespace.entered():
                self.sockets = {n: stack.enter_context(open_socket(f"test{n}")) for n in PORTS}
            yield self

    def ip(self, command):
        with self._namespace.entered():
            subprocess.run(["ip", *command.split()], check=True)

    @contextlib.contextmanager
    def switch(self, folder, interfaces=PORTS, **settings):
        """A switch that sends frames for address N to port N."""
        address = f"unix:{folder}/{min(interfaces)}"
        config = SwitchConfig(interfaces, address, device_id=1, cpu_port=m.CPU_PORT, **settings)
        switch = self.host.add(config)
        try:
            with Client(address) as client:
                client.set_pipeline(m.PROGRAM)
                client.write([insert(m.host(port, port)) for port in interfaces])
                yield switch, client
        finally:
            self.host.remove(switch)

    def send(self, port, *frames):
        for each in frames:
            self.sockets[port].send(each)

    def receive(self, port, count=1):
        return [self.sockets[port].recv(65536) for _ in range(count)]


def open_socket(interface):
    opened = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    opened.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
    opened.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
    opened.bind((interface, ETH_P_ALL))
    opened.settimeout(20)
    return opened


eventually = partial(support.eventually, timeout_s=20, interval_s=0.01)


@pytest.fixture(scope="module")
def shared_lab():
    if os.geteuid() or not shutil.which("ip") or subprocess.run(["unshare", "--net", "true"]).returncode:
        pytest.skip("veths need root, iproute2 and the right to make network namespaces")
    command = ["unshare", "--net", "sh", "-c", "echo; read line"]
    with contextlib.ExitStack() as stack:
        holder = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        holder.stdout.readline()
        yield Lab(Namespace(holder.pid), stack)


@pytest.fixture
def lab(shared_lab):
    with shared_lab.listening():
        yield shared_lab


def test_frames_of_every_length_cross_unchanged_and_in_order(lab, tmp_path):
    sizes = [0, 1, 46, 1500, *range(1960, 2050), 9000, 16370, 46]
    frames = [frame(dst=2, payload=os.urandom(size)) for size in sizes]
    with lab.switch(tmp_path):
        lost_before = lab.host.lost_frames()
        lab.send(1, frame(dst=2, payload=bytes(16371)), *frames)
        assert lab.receive(2, len(frames)) == frames
        assert lab.host.lost_frames() - lost_before == 1


@pytest.mark.parametrize("size", [46, 3000])
def test_a_vlan_tag_reaches_the_program_and_the_far_end(lab, tmp_path, size):
    tagged = frame(dst=2, ether_type=0x88A8, payload=b"\x20\x07\x90\x00" + os.urandom(size))
    with lab.switch(tmp_path) as (_, client):
        lab.send(1, tagged)
        data, ((_, _, extra),), *_ = lab.sockets[2].recvmsg(65536, 64)  # the kernel has moved the tag there
        assert (data, struct.unpack_from("HH", extra, 16)) == (tagged[:12] + tagged[16:], (0x2007, 0x88A8))
        assert (
            client.read([m.cell("register", "last_type", 1)])[0].register_entry.data.bitstring == b"\x88\xa8"
        )


@pytest.mark.parametrize(("discipline", "rate"), [("wire", 100 * (976 + 24) * 8), ("packets", 100)])
def test_a_port_sends_no_faster_than_its_rate_and_drops_past_its_depth(lab, tmp_path, discipline, rate):
    with lab.switch(tmp_path, discipline=discipline) as (switch, client):
        switch.set_port(2, rate=rate, depth=20)
        client.set_pipeline(m.PROGRAM)  # the limits outlast it
        client.write([insert(m.host(2, 2))])
        began = time.monotonic()
        lab.send(1, *[frame(dst=2, payload=bytes(962))] * 200)
        eventually(lambda: (stats := switch.port_stats()[2]).sent_frames + stats.dropped_frames == 200)
        took_s, stats = time.monotonic() - began, switch.port_stats()[2]
        lab.receive(2, stats.sent_frames)
        assert 21 <= stats.sent_frames <= 1 + took_s * 100
        assert (stats.depth_frames, stats.sent_bytes) == (0, stats.sent_frames * 976)


def test_a_frame_arrives_when_its_last_bit_has_left(lab, tmp_path):
    with lab.switch(tmp_path, discipline="wire") as (switch, _):
        switch.set_port(2, rate=5 * (976 + 24) * 8, depth=20)
        began = time.monotonic()
        lab.send(1, frame(dst=2, payload=bytes(962)))
        lab.receive(2)
        assert time.monotonic() - began > 0.19


def test_packet_in_and_packet_out_reach_the_cables(lab, tmp_path):
    with lab.switch(tmp_path, capture_folder=tmp_path) as (_, client):
        client.write([insert(entry("prefixes", m.lpm(9), action=m.call("punt", 4)))])
        lab.send(3, frame(dst=9))
        packet = client.receive().packet
        assert (packet.payload, [field.value for field in packet.metadata]) == (frame(dst=9), [b"\3", b"\4"])
        client.send(packet=m.packet_out(frame(dst=8), port=3))
        assert lab.receive(3) == [frame(dst=8)]
    for direction, dst in (("in", 9), ("out", 8)):
        with RawPcapReader(str(tmp_path / f"port3_{direction}.pcap")) as reader:
            assert [data for data, _ in reader] == [frame(dst=dst)]


def test_a_selector_leaves_a_port_while_its_carrier_is_lost(lab, tmp_path):
    def used_ports():
        before = switch.port_stats()
        lab.send(1, *(frame(src=src, dst=9) for src in range(20)), frame(dst=1, ether_type=1))
        lab.receive(1)
        counts = {port: switch.port_stats()[port].sent_frames - before[port].sent_frames for port in (2, 3)}
        return {port for port, count in counts.items() if count}

    with lab.switch(tmp_path) as (switch, client):
        client.write([insert(entry("spread", exact(0x9000), action=m.one_shot((2, 1, 2), (3, 1, 3))))])
        assert used_ports() == {2, 3}
        for end in ("test3", "port3"):
            lab.ip(f"link set {end} down")
            eventually(lambda: used_ports() == {2})
            lab.ip(f"link set {end} up")
            eventually(lambda: used_ports() == {2, 3})


def test_writes_under_traffic_lose_no_frame(lab, tmp_path):
    done = threading.Event()

    def churn():
        others = [entry("prefixes", m.lpm(dst), action=m.call("forward", 3)) for dst in range(100, 400)]
        while not done.is_set():
            client.write([*map(insert, others), modify(m.host(2, 2)), *map(delete, others)])

    with lab.switch(tmp_path) as (_, client):
        writer = threading.Thread(target=churn)
        writer.start()
        try:
            for start in range(0, 10_000, 500):
                frames = [frame(dst=2, src=number) for number in range(start, start + 500)]
                lab.send(1, *frames)
                assert lab.receive(2, len(frames)) == frames
        finally:
            done.set()
            writer.join()


def test_one_switch_stops_and_reboots_empty_while_another_forwards(lab, tmp_path):
    with lab.switch(tmp_path, {1: "port1", 2: "port2"}):
        with pytest.raises(ConfigError, match="another switch has the interface port2"):
            lab.host.add(SwitchConfig({1: "port2"}, f"unix:{tmp_path}/other"))
        for _ in range(2):
            with lab.switch(tmp_path, {3: "port3"}) as (switch, client):
                assert client.read([m.cell("counter", "received", 3)])[0].counter_entry.data.packet_count == 0
                switch.set_port(3, rate=1)
                lab.send(3, *[frame(dst=3)] * 9)
                eventually(lambda: switch.port_stats()[3].depth_frames)
            lab.send(1, frame(dst=2))
            assert lab.receive(2) == [frame(dst=2)]
