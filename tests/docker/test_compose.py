"""Compose, run for real. The tests of one target share a fabric, and run in this order."""

import json
import re

import pytest

from tests.docker.project import Project, base_image
from tests.support import eventually
from ttp_lab.cli.ptf.suite import known_tests

BASES = {"bmv2": "BMV2", "embedded": "DEBIAN"}
PLACEMENTS_OF_FIRST_SWITCH = """
import grpc
from finsy.proto import p4r, p4r_grpc
from ttp_lab.live.running import find

switch = find().layout.switches["leaf0"]
stub = p4r_grpc.P4RuntimeStub(grpc.insecure_channel(switch.address))
request = p4r.GetForwardingPipelineConfigRequest(device_id=switch.device_id)
request.response_type = request.P4INFO_AND_COOKIE
config = stub.GetForwardingPipelineConfig(request).config
print(*(table.size for table in config.p4info.tables if table.preamble.alias == "placements"))
"""


@pytest.fixture(scope="module", params=BASES)
def project(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("checkout"), request.param, base_image(BASES[request.param]))
    try:
        project.up()
        yield project
    finally:
        print(project.compose("logs", "--tail=40"))
        project.compose("--profile=tools", "down", "--remove-orphans", "--rmi=local")


def test_up_gives_a_healthy_fabric_and_prints_the_dashboards_address(project):
    for service in ("fabric", "controller"):
        assert project.inspect(service)["State"]["Health"]["Status"] == "healthy"
    logs = project.compose("logs")
    assert f"on {project.target}, 8 hosts" in logs
    assert f"dashboard: http://127.0.0.1:{project.port}/" in logs
    assert not re.search("Error|Traceback|standing by", logs)
    assert "<html" in project.get("/")
    eventually(lambda: project.status()["cables"] == 4, interval_s=0.5)


def test_the_incast_goes_on_and_off_and_the_controller_places_its_links(project):
    eventually(lambda: project.status()["sending_links"], interval_s=0.5)
    eventually(lambda: project.status()["placed_links"], interval_s=0.5)
    eventually(lambda: not project.status()["sending_links"], interval_s=0.5)
    eventually(lambda: project.status()["sending_links"], interval_s=0.5)
    assert json.loads(project.get("/api/incast")) == {"mode": "repeat", "error": ""}


def test_one_line_gives_a_shell_on_a_host(project):
    typed = "ip -brief address; ping -c 1 -w 60 10.0.0.8"
    shown = project.compose("exec", "-T", "fabric", "ttpfabric", "exec", "h0", input=typed)
    assert re.search(r"h0-eth0\S* +UP +10\.0\.0\.1/", shown)
    assert "bytes from 10.0.0.8" in shown


def test_nothing_listens_but_the_dashboard(project):
    def listening(service):
        lines = project.compose("exec", "-T", service, "ss", "--listening", "--tcp", "--numeric", "-H")
        addresses = [line.split()[3] for line in lines.splitlines()]
        return [each for each in addresses if not each.startswith("127.0.0.11:")]  # Docker's own resolver

    assert listening("fabric") == []
    assert listening("controller") == [f"0.0.0.0:{project.port}"]
    published = {f"{project.port}/tcp": [{"HostIp": "127.0.0.1", "HostPort": str(project.port)}]}
    assert project.inspect("controller")["NetworkSettings"]["Ports"] == published


def test_the_fabric_forwards_while_its_controller_is_stopped_and_takes_it_back(project):
    ping = ("exec", "-T", "fabric", "ttpfabric", "exec", "h0", "ping", "-c", "1", "-w", "60", "10.0.0.8")
    project.compose(*ping)
    project.compose("stop", "controller")
    assert "bytes from 10.0.0.8" in project.compose(*ping)
    project.compose("start", "--wait", "controller")
    assert project.status()["offline"] == []


def test_edited_p4_reaches_the_switches(project):
    if project.target != "bmv2":
        pytest.skip("the p4c service is the same for both targets, and is tried with bmv2")
    project.environment["TTPFABRIC_P4C_BASE"] = base_image("P4C")
    constants = project.folder / "p4src" / "constants.p4"
    constants.write_text(re.sub(r"PLACEMENTS = \d+", "PLACEMENTS = 4321", constants.read_text()))
    files = sorted(project.folder.rglob("*"))
    project.compose("run", "--rm", "p4c")
    assert sorted(project.folder.rglob("*")) == files
    project.up()
    assert project.compose("exec", "-T", "fabric", "python", input=PLACEMENTS_OF_FIRST_SWITCH) == "4321\n"


def test_down_leaves_nothing(project):
    assert len(project.belongings()) == 3  # two containers and a network
    assert [project.inspect(service)["Mounts"] for service in ("fabric", "controller")] == [[], []]
    project.compose("down")
    assert project.belongings() == []


def test_the_ptf_service_passes_every_test(project):
    count = sum(not test.startswith("captures.") for test in known_tests())
    assert f"{count} of {count} tests passed on {project.target}" in project.compose("run", "--rm", "ptf")
