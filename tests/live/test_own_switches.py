"""`ttpfabric controller` against switches that the user started."""

import contextlib
import socket
import subprocess

import grpc
import pytest
from finsy.proto import p4r, p4r_grpc

from tests.p4runtime.test_server import certificate
from tests.support import PATIENCE_S, command, eventually, ttpfabric
from ttp_controller.config import Tenant
from ttp_input.errors import InputError
from ttp_lab.live.controller import control_plans, tls
from ttp_lab.runner.targets import prepare_fabric

TOPOLOGY = "leaf-spine:leaves=1,spines=1,hosts=2"


def test_an_address_pattern_names_each_switch_and_the_cables_are_expected():
    (plan,) = control_plans.of_own_switches(
        prepare_fabric(None, "sim", topology=TOPOLOGY), "{name}-{id}:{port}"
    )
    assert [switch.address for switch in plan.switches] == ["leaf0-1:9559", "spine0-2:9560"]
    assert plan.options.wiring == {("leaf0", 3): ("spine0", 1)}


def test_a_scenario_without_traffic_gives_each_plane_its_tenants_and_settings(tmp_path):
    path = tmp_path / "site.toml"
    path.write_text(
        f'topology = "{TOPOLOGY},planes=2"\ntarget = "bmv2"\nrouting = "wcmp"\ntrimming = true\n'
        '[[tenants]]\nname = "blue"\nhosts = "h1"\nrate = "1G"\n'
    )
    plans = control_plans.of_own_switches(prepare_fabric(str(path), "sim", target="sim"), None)
    assert [plan.options.tenants for plan in plans] == [
        (Tenant("blue", ((leaf, 2),), 10**9),) for leaf in ("leaf0", "leaf1")
    ]
    assert [(switch.name, switch.device_id) for switch in plans[1].switches] == [("leaf1", 2), ("spine1", 4)]
    assert (plans[1].options.routing, plans[1].options.trimming) == ("wcmp", True)
    assert plans[1].switches[0].ports[1].rate_bps == 100 * 10**9


@pytest.mark.parametrize("pattern", ["127.0.0.1:9559", "{host}:1", "{", "{0}", "{name.x}"])
def test_a_pattern_that_cannot_tell_the_switches_apart_is_refused(pattern):
    with pytest.raises(InputError, match=r"\{name\}"):
        control_plans.of_own_switches(prepare_fabric(None, "sim", topology=TOPOLOGY), pattern)


def test_an_address_without_a_topology_is_refused():
    done = ttpfabric("controller", "--address", "127.0.0.1:{port}")
    assert (done.returncode, "--topology" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (("a.key", "a.pem", "a.key"), "a.key: no certificate"),
        (("b.pem", "a.key", "a.pem"), "a.key: no certificate"),
        (("b.pem", "a.pem", "b.key"), "b.key: this is not the key of"),
    ],
)
def test_a_tls_file_that_cannot_work_is_named(tmp_path, names, cause):
    certificate(tmp_path, "a"), certificate(tmp_path, "b")
    with pytest.raises(InputError, match=cause):
        tls.credentials(*(tmp_path / name for name in names))


@contextlib.contextmanager
def tls_pair(folder, client, **options):
    """A switch that admits only own.pem, and a controller with the client's. Gives the address too."""
    topology = folder / "one.toml"
    topology.write_text('version = 1\nrate = "10M"\ncables = [{ a = "h0-h1", b = "leaf0" }]\n')
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    switch = command("switch", "--no-p4", "--device-id", 1, "--", "--cpu-port", 255, "--priority-queues", 4)
    switch += ["--grpc-server-addr", address, "--grpc-server-ssl", "--grpc-server-with-client-auth"]
    switch += [
        "--grpc-server-cert=server.pem",
        "--grpc-server-key=server.key",
        "--grpc-server-cacert=own.pem",
    ]
    controller = command("controller", "--topology", topology, "--address", address, "--tls-ca", "server.pem")
    controller += ["--tls-cert", f"{client}.pem", "--tls-key", f"{client}.key"]
    with contextlib.ExitStack() as stack:
        children = [
            stack.enter_context(subprocess.Popen(line, cwd=folder, **options))
            for line in (switch, controller)
        ]
        for child in children:
            stack.callback(child.terminate)
        yield address, children


def test_a_controller_whose_certificate_is_refused_says_that_this_may_be_why(tmp_path):
    for name in ("server", "own", "stranger"):
        certificate(tmp_path, name)
    log = tmp_path / "log"
    with log.open("w") as file, tls_pair(tmp_path, "stranger", stderr=file):

        def complaints():
            lines = log.read_text().splitlines()
            return [line for line in lines if "leaf0 at" in line and "Connection refused" not in line]

        assert "trust the other's certificate" in eventually(complaints)[0]


def test_a_switch_that_demands_a_client_certificate_is_programmed_over_tls(tmp_path):
    (_, server_pem), (own_key, own_pem) = certificate(tmp_path, "server"), certificate(tmp_path, "own")
    credentials = grpc.ssl_channel_credentials(server_pem, own_key, own_pem)
    with tls_pair(tmp_path, "own") as (address, children):

        def entries():
            assert [child.poll() for child in children] == [None, None]
            request = p4r.ReadRequest(device_id=1, entities=[p4r.Entity(table_entry=p4r.TableEntry())])
            with (
                grpc.secure_channel(address, credentials, [("grpc.enable_http_proxy", 0)]) as channel,
                contextlib.suppress(grpc.RpcError),
            ):
                answers = p4r_grpc.P4RuntimeStub(channel).Read(request, timeout=PATIENCE_S)
                return [e for answer in answers for e in answer.entities if not e.table_entry.is_const]

        assert eventually(entries)
