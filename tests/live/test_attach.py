"""An outside machine takes a host's place. It and this machine are namespaces that the tests make."""

import contextlib
import json
import shutil
import signal
import socket
import subprocess

import pytest

from tests.live.support import ON_EMBEDDED, SMALL, up
from tests.support import PATIENCE_S, command, eventually, ttpfabric
from ttp_lab.live.system.namespace import Namespace
from ttp_topologies.graph import host_ip, host_mac
from ttpoe.wire import format_mac

pytestmark = [ON_EMBEDDED, pytest.mark.skipif(shutil.which("ping") is None, reason="needs ping")]
GUEST_IP = "10.0.0.200"


@contextlib.contextmanager
def namespace():
    holding = ["mnexec", "-n", "sh", "-c", "echo; read _"]
    with subprocess.Popen(holding, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        yield Namespace(holder.pid)


def ip(where, words):
    return where.run("ip", *words.split())


@pytest.fixture(scope="module")
def fabric():
    with up("embedded", SMALL) as running:
        yield running


@pytest.fixture
def guest():
    with namespace() as made:
        yield made


@pytest.fixture
def machine(guest):
    """Its `plug`, which is down, leads to the guest."""
    with namespace() as made:
        ip(made, f"link add plug type veth peer name eth0 netns {guest.pid}")
        ip(guest, f"address add {GUEST_IP}/8 dev eth0")
        ip(guest, "link set eth0 up")
        yield made


def attach_line(machine, fabric, *arguments):
    return machine.command(command("attach", "--fabric", fabric.name, *arguments))


@contextlib.contextmanager
def attached(machine, fabric, interfaces=("plug",)):
    with subprocess.Popen(
        attach_line(machine, fabric, "h0", *interfaces),
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        try:
            assert "in the place of h0" in process.stdout.readline()
            yield process
        finally:
            process.terminate()


def answers(fabric, address, wait_s=60):
    line = fabric.layout.namespace("h3").command(["ping", "-c1", "-i0.2", f"-w{wait_s}", "-s1472", address])
    return subprocess.run(line, capture_output=True).returncode == 0


def condition(machine):
    links = json.loads(ip(machine, "-json -details link"))
    return [(each["ifname"], each["address"], "UP" in each["flags"], each["promiscuity"]) for each in links]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda s: s.name)
def test_a_guest_takes_a_hosts_place_and_both_get_theirs_back(fabric, machine, guest, ending):
    ip(guest, f"link set eth0 address {format_mac(host_mac(0))}")
    before = condition(machine)
    with attached(machine, fabric) as process:
        assert answers(fabric, GUEST_IP)
        assert not answers(fabric, host_ip(0), wait_s=1)
        process.send_signal(ending)
        assert process.wait(PATIENCE_S) == (-ending if ending == signal.SIGKILL else 0)
    eventually(lambda: condition(machine) == before, 10)
    assert answers(fabric, host_ip(0))


def test_a_guest_with_its_own_address_and_offloads_speaks_tcp(fabric, machine, guest):
    ip(fabric.layout.namespace("h3"), "neighbour flush all")
    data = bytes(range(256)) * 40
    with attached(machine, fabric):
        with fabric.layout.namespace("h3").entered():
            server = socket.create_server((host_ip(3), 0))
        with server, guest.entered(), socket.create_connection(server.getsockname(), 60) as client:
            client.sendall(data)
            with server.accept()[0] as accepted:
                assert accepted.recv(len(data), socket.MSG_WAITALL) == data


def test_an_attached_host_and_its_interface_serve_no_other_command(fabric, machine):
    with attached(machine, fabric):
        perf = ttpfabric("perf", "--fabric", fabric.name, "h0", "h3")
        again = subprocess.run(attach_line(machine, fabric, "h1", "plug"), capture_output=True, text=True)
    assert (perf.returncode, "attached an interface in its place" in perf.stderr) == (1, True)
    assert (again.returncode, "plug can't be attached" in again.stderr) == (1, True)


def test_the_host_is_back_when_the_interface_is_deleted(fabric, machine):
    with attached(machine, fabric) as process:
        ip(machine, "link delete plug")
        assert (process.stdout.read(), process.wait()) == ("plug is gone\n", 0)
    assert answers(fabric, host_ip(0))


def test_each_plane_gets_its_own_interface_and_a_tap_outlives_the_fabric(machine, guest):
    ip(guest, "address add 10.1.0.200/16 dev eth0")
    ip(machine, "tuntap add tap0 mode tap")
    ip(machine, "link set tap0 up")
    before = condition(machine)
    with (
        up("embedded", f"{SMALL},planes=2") as fabric,
        attached(machine, fabric, ["tap0", "plug"]) as process,
    ):
        assert answers(fabric, "10.1.0.200")
        fabric.process.terminate()
        assert (process.stdout.read(), process.wait()) == ("the fabric is down\n", 0)
    assert condition(machine) == before


@pytest.mark.parametrize(
    ("setup", "arguments", "cause"),
    [
        ([], "h9 plug", "no host 'h9'"),
        ([], "h0 plig", "plug"),
        ([], "h0 lo", "not an Ethernet interface"),
        ([], "h0 plug lo", "one interface for each plane"),
        (["address add 192.0.2.1/24 dev plug"], "h0 plug", "address 192.0.2.1"),
        (["link add br0 type bridge", "link set plug master br0"], "h0 plug", "a port of br0"),
    ],
)
def test_what_cannot_be_attached_is_named_and_left_as_it_was(fabric, machine, setup, arguments, cause):
    for words in setup:
        ip(machine, words)
    before = condition(machine)
    done = subprocess.run(attach_line(machine, fabric, *arguments.split()), capture_output=True, text=True)
    assert (done.returncode, cause in done.stderr, "Traceback" in done.stderr) == (2, True, False)
    assert condition(machine) == before
