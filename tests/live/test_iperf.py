"""What `iperf` and `iperfudp` do at the prompt, between two hosts that one cable joins."""

import shutil
import subprocess

import pytest

from tests.live.support import ON_EMBEDDED
from tests.support import eventually
from ttp_lab.live.system import processes, state

pytestmark = [ON_EMBEDDED, pytest.mark.skipif(not shutil.which("iperf3"), reason="iperf3 is not installed")]


@pytest.fixture
def net(monkeypatch, tmp_path):
    from ttp_lab.live.network import nodes

    monkeypatch.setattr(state, "state_root", lambda: tmp_path)
    with state.claim("iperf") as claim, nodes.network(claim) as net:
        first, second = (net.add_host(f"h{n}", f"10.0.0.{n + 1}/24") for n in range(2))
        net.addLink(first, second)
        net.configHosts()
        # Mininet's own would run `killall` in a host's shell, so it must not get that far.
        for host in net.hosts:
            monkeypatch.setattr(host, "sendCmd", lambda *line, **_: pytest.fail(f"a shell was given {line}"))
        net.processes = lambda: set(processes.carrying(claim.token))
        yield net


@pytest.fixture
def errors(monkeypatch):
    said = []
    monkeypatch.setattr("mininet.log.error", said.append)
    return said


def test_it_measures_and_ends_only_its_own_processes(net):
    server = net["h1"].namespace
    with subprocess.Popen(server.command(["iperf3", "--server"]), stdout=subprocess.DEVNULL) as bystander:
        try:
            eventually(lambda: ":5201" in server.run("ss", "-ltn"))
            before = net.processes()
            asked, received, sent = net.iperf(l4Type="UDP", udpBw="4M", seconds=1)
            assert asked == "4M"
            for rate in (received, sent):
                number, unit = rate.split()
                assert (float(number), unit) == (pytest.approx(4, rel=0.5), "Mbits/sec")
            assert all(float(rate.split()[0]) > 4 for rate in net.iperf(seconds=1))
            assert bystander.poll() is None
            assert net.processes() == before
        finally:
            bystander.kill()


def test_a_failure_is_one_line_and_leaves_nothing_running(net, errors):
    before = net.processes()
    assert net.iperf([net["h0"], net["h0"]]) is None
    assert "two different hosts" in errors.pop()
    assert net.iperf(l4Type="UDP", udpBw="fast") is None
    assert "'fast' is not a rate" in errors.pop()
    net["h0"].namespace.run("ip", "link", "set", "h0-eth0", "down")
    assert net.iperf() is None
    assert "Network is unreachable" in errors.pop()
    assert net.processes() == before
