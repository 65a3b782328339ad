"""A fabric of two planes that stays up."""

import json
import shutil
import urllib.request

import pytest

from tests.live.support import TARGETS, up
from tests.live.test_runs import assert_all_arrived, assert_stops_in_time, run, size_for
from tests.support import eventually, ttpfabric
from ttp_lab.live.controller import control


@pytest.fixture(scope="module", params=TARGETS)
def started(request):
    shape = "leaf-spine:leaves=2,spines=1,hosts=2,planes=2"
    with up(request.param, shape, "--dashboard", "127.0.0.1:0") as running:
        yield running


@pytest.fixture
def fabric(started):
    def whole():
        now = control.progress(started.layout.claim)
        return now.ready and (now.switches, now.cable_ends) == (6, 8)

    eventually(whole)
    return started


def test_traffic_uses_both_planes_and_counts_only_its_own_frames(fabric):
    topology, earlier = fabric.layout.topology, fabric.layout.sent_bytes()
    result = run(fabric, "alltoall", size=10 * 1024, declare=True)
    assert_all_arrived(result)
    assert result.measured.frames.delivered == 12 * 10
    sent = fabric.layout.sent_bytes() - earlier
    assert all(sent[port.cable, 0] > 10 * 1024 for port in topology.ports["h0"].values())


@pytest.mark.skipif(shutil.which("ping") is None, reason="needs ping")
def test_each_plane_is_an_ip_subnet(fabric):
    for address in ("10.0.0.4", "10.1.0.4"):
        assert " 1 received" in fabric("exec", "h0", "ping", "-c1", "-w60", address)


def test_each_plane_has_a_controller_and_its_page_leads_to_the_others(fabric):
    first, second = json.loads(fabric("status", "--json"))["planes"]
    assert [(each["plane"], each["switches"], each["hosts"]) for each in (first, second)] == [
        (1, 3, 4),
        (2, 3, 4),
    ]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"{first['dashboard']}plane/2"
    ) as page:
        assert page.url.rstrip("/") == second["dashboard"].rstrip("/")
    done = ttpfabric("status", "--fabric", fabric.name, "--plane", 3)
    assert (done.returncode, "from 1 to 2" in done.stderr) == (2, True)


def test_every_byte_arrives_when_a_plane_is_lost(fabric):
    faults = [{"kind": "plane_down", "plane": 2, "at": "30%", "duration": "1000s"}]
    result = run(fabric, "alltoall", size=size_for(fabric, 0.2), faults=faults, steps=2)
    assert_all_arrived(result)
    assert "plane 2 is lost" in [event.text for event in result.measured.events]
    first_s, second_s = result.measured.longest_stall_s.max(axis=1)
    assert first_s > second_s
    assert result.measured.frames.dropped > 0


def test_streams_that_are_stopped_open_again(fabric):
    assert_stops_in_time(fabric, "alltoall")
