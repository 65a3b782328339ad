"""A k=4 fat-tree that stays up, as an IP network and as seen from outside."""

import contextlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.live.support import TARGETS, up
from tests.support import PATIENCE_S, eventually, ttpfabric
from ttp_topologies.graph import host_ip

# Nothing listens there, so whatever obeyed the proxy would fail.
DEAD_PROXY = dict.fromkeys(("http_proxy", "https_proxy", "grpc_proxy"), "http://127.0.0.1:9")


def needs_program(name):
    return pytest.mark.skipif(shutil.which(name) is None, reason=f"needs {name}")


@pytest.fixture(scope="module", params=TARGETS)
def fabric(request):
    with up(request.param, "fat-tree:k=4", environment=DEAD_PROXY) as running:
        yield running


@needs_program("ping")
def test_every_host_pings_every_other(fabric):
    # Two at a time: the broadcasts of all hosts at once would fill these short queues.
    for pair in zip(range(8), range(8, 16), strict=True):
        pings = []
        for host in pair:
            others = [host_ip(other) for other in range(16) if other != host]
            script = 'for ip; do ping -n -c 1 -w 60 "$ip" > /dev/null || echo "$ip"; done'
            line = fabric.layout.namespace(f"h{host}").command(["sh", "-c", script, "sh", *others])
            pings.append(subprocess.Popen(line, stdout=subprocess.PIPE, text=True))
        assert [(ping.communicate()[0], ping.returncode) for ping in pings] == [("", 0), ("", 0)]


@needs_program("ping")
def test_a_frame_as_long_as_the_hosts_mtu_crosses_the_fabric(fabric):
    assert " 1 received" in fabric("exec", "h0", "ping", "-c1", "-w60", "-Mdo", "-s1472", host_ip(15))


@needs_program("iperf3")
def test_tcp_runs_between_pods(fabric):
    server, client = fabric.layout.namespace("h15"), fabric.layout.namespace("h0")
    with subprocess.Popen(server.command(["iperf3", "-s", "-1"]), stdout=subprocess.DEVNULL) as serving:
        try:
            eventually(lambda: ":5201" in server.run("ss", "-ltn"))
            report = json.loads(client.run("iperf3", "-c", host_ip(15), "-t", "1", "--json"))
            assert serving.wait(PATIENCE_S) == 0
        finally:
            serving.kill()
    assert report["end"]["sum_received"]["bytes"] > 0


def test_no_interface_has_an_ipv6_address_to_chatter_about(fabric):
    for node in ("h0", "leaf0"):
        interfaces = json.loads(fabric.layout.namespace(node).run("ip", "-json", "address"))
        addresses = [info for each in interfaces if each["ifname"] != "lo" for info in each["addr_info"]]
        assert [info["local"] for info in addresses] == (["10.0.0.1"] if node == "h0" else [])


def test_nothing_of_the_fabric_can_be_reached_from_another_machine(fabric):
    held = set()
    for pid in [fabric.process.pid, *fabric.pids()]:
        for descriptor in Path(f"/proc/{pid}/fd").glob("*"):
            with contextlib.suppress(OSError):
                held.add(str(descriptor.readlink()))
    assert any(name.startswith("socket:") for name in held)
    tables = [table for kind in ("tcp", "udp") for table in Path("/proc/self/net").glob(f"{kind}*")]
    rows = [row.split() for table in tables for row in table.read_text().splitlines()[1:]]
    own_addresses = {row[1].partition(":")[0] for row in rows if f"socket:[{row[9]}]" in held}
    assert own_addresses <= {f"{int.from_bytes(bytes([127, 0, 0, 1]), sys.byteorder):08X}"}
    assert "leaf0-eth1" not in Path("/proc/self/net/dev").read_text()
    assert fabric.layout.namespace("leaf0").run("ip", "route") == ""
    assert fabric.layout.claim.folder.stat().st_mode & 0o077 == 0


def test_perf_measures_goodput_that_the_cable_allows(fabric):
    report = json.loads(fabric("perf", "h0", "h15", "--time", "500ms", "--json"))
    assert 0 < report["goodput_bps"] < 1.1 * fabric.layout.topology.host_rate_bps
    assert 0 < report["median_round_trip_s"] <= report["p99_round_trip_s"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["perf", "h0", "h16"], "no host 'h16'"),
        (["exec", "laef0"], "leaf0"),
        (["fault", "cable_down", "leaf0-leaf1"], "no cable joins"),
        (["fault", "cable_lossy", "leaf0-spine0"], "loss"),
        (["fault", "plane_down"], "name the plane"),
    ],
)
def test_a_mistake_in_a_command_is_named(fabric, arguments, cause):
    done = ttpfabric(arguments[0], "--fabric", fabric.name, *arguments[1:])
    assert (done.returncode, cause in done.stderr, "Traceback" in done.stderr) == (2, True, False)
