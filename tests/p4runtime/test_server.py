"""Arbitration, pipelines, the stream and TLS, over real gRPC."""

import contextlib
import dataclasses
import shutil
import subprocess
from types import SimpleNamespace

import grpc
import pytest
from finsy.proto import U128, p4r, p4r_grpc

import ttp_p4
from tests.p4runtime import messages as m
from tests.p4runtime.client import Client, Set
from tests.p4runtime.messages import call, entry, frame, insert, modify
from ttp_switch.p4runtime.errors import Code
from ttp_switch.p4runtime.server import ServerError
from ttp_switch.p4runtime.tls import Tls

Status = grpc.StatusCode


@pytest.fixture
def connect(start_switch):
    address = start_switch()
    with contextlib.ExitStack() as clients:
        yield lambda **settings: clients.enter_context(Client(address, **settings))


@pytest.fixture
def primary(connect):
    client = connect(election_id=10)
    client.set_pipeline(m.PROGRAM, cookie=77)
    return client


@contextlib.contextmanager
def refused(status, text=""):
    with pytest.raises(grpc.RpcError) as failure:
        yield
    assert failure.value.code() == status
    assert text in failure.value.details()


def news(update):
    """The receiver's standing, and the highest bid."""
    return update.status.code, U128.decode(update.election_id) if update.HasField("election_id") else None


def loop_back(client, payload=b"\0\0payload of a frame"):
    client.send(packet=m.packet_out(payload, port=m.CPU_PORT))


def test_the_highest_bid_is_primary_and_all_are_told(connect):
    first = connect(election_id=10)
    assert news(first.first_answer) == (Code.OK, 10)
    backup = connect(election_id=5)
    assert news(backup.first_answer) == (Code.ALREADY_EXISTS, 10)
    assert news(connect(election_id=1 << 64).first_answer) == (Code.OK, 1 << 64)
    for loser in (first, backup):
        assert news(loser.receive().arbitration) == (Code.ALREADY_EXISTS, 1 << 64)
        with refused(Status.PERMISSION_DENIED):
            loser.set_pipeline(m.PROGRAM)


def test_a_backup_reads_but_takes_over_only_by_bidding(primary, connect):
    backup = connect(election_id=5)
    primary.write([insert(m.host(1))])
    assert backup.read([entry("hosts")]) == [m.host(1)]
    primary.close()
    assert news(backup.receive().arbitration) == (Code.NOT_FOUND, 10)
    with refused(Status.PERMISSION_DENIED):
        backup.write([insert(m.host(2))])
    assert news(backup.bid(10)) == (Code.OK, 10)
    assert backup.write([insert(m.host(1)), insert(m.host(2))]) == [Code.ALREADY_EXISTS, Code.OK]


def test_a_primary_that_vanishes_is_noticed(primary, connect):
    backup = connect(election_id=5)
    primary.channel.close()
    assert news(backup.receive().arbitration) == (Code.NOT_FOUND, 10)


def test_a_primary_can_step_down(primary, connect):
    backup = connect(election_id=5)
    assert news(primary.bid(1)) == news(backup.receive().arbitration) == (Code.NOT_FOUND, 10)


def test_a_client_with_no_bid_is_never_primary(connect):
    standby = connect(election_id=None)
    assert news(standby.first_answer) == (Code.NOT_FOUND, None)
    with refused(Status.PERMISSION_DENIED):
        standby.set_pipeline(m.PROGRAM)
    assert news(connect(election_id=0).first_answer) == (Code.OK, 0)


def test_each_role_has_its_own_primary(primary, connect):
    other = connect(election_id=1, role="monitor")
    assert (news(other.first_answer), other.first_answer.role.name) == ((Code.OK, 1), "monitor")
    assert other.write([insert(m.host(1))]) == primary.write([insert(m.host(2))]) == [Code.OK]


def test_a_role_that_nobody_has_bid_for_is_not_found(primary):
    primary.role = "nobody's"
    with refused(Status.NOT_FOUND, "nobody's"):
        primary.write([insert(m.host(1))])
    with refused(Status.NOT_FOUND, "nobody's"):
        primary.set_pipeline(m.PROGRAM)


def test_the_json_may_come_in_bmv2s_wrapper_and_is_read_back_so(connect):
    # P4DeviceConfig is {bool reassign = 1; bytes device_data = 3}, and these messages have such fields.
    wrapped = p4r.Update(type=1).SerializeToString() + p4r.Role(name=m.PROGRAM.json).SerializeToString()
    client = connect()
    client.set_pipeline(SimpleNamespace(p4info=m.PROGRAM.p4info, json=wrapped))
    assert client.write([insert(m.host(1))]) == [Code.OK]
    assert client.get_pipeline().config.p4_device_config == wrapped
    for damaged in (wrapped[:-1], wrapped[:2], b"\x18\x01"):
        with refused(Status.INVALID_ARGUMENT, "not BMv2 JSON"):
            client.set_pipeline(SimpleNamespace(p4info=m.PROGRAM.p4info, json=damaged))


def test_a_bad_bid_ends_the_stream(primary, connect):
    assert connect(election_id=10).stream_end == Status.INVALID_ARGUMENT
    assert connect(device_id=2).stream_end == Status.NOT_FOUND
    fickle = connect(election_id=3)
    fickle.role = "another"
    assert (fickle.bid(3), fickle.stream_end) == (None, Status.FAILED_PRECONDITION)
    assert primary.write([insert(m.host(1))]) == [Code.OK]


def test_nothing_can_be_read_or_written_before_a_pipeline(connect):
    client = connect()
    assert not client.get_pipeline().HasField("config")
    with refused(Status.FAILED_PRECONDITION, "No forwarding pipeline config"):
        client.write([insert(m.host(1))])
    with refused(Status.FAILED_PRECONDITION):
        client.read([entry("hosts")])
    assert client.stub.Capabilities(p4r.CapabilitiesRequest()).p4runtime_api_version.startswith("1.")


@pytest.mark.parametrize(
    ("response_type", "has_p4info", "has_json"),
    [("ALL", 1, 1), ("COOKIE_ONLY", 0, 0), ("P4INFO_AND_COOKIE", 1, 0), ("DEVICE_CONFIG_AND_COOKIE", 0, 1)],
)
def test_the_pipeline_can_be_read_back_in_parts(primary, response_type, has_p4info, has_json):
    assert primary.get_pipeline(response_type).config == p4r.ForwardingPipelineConfig(
        p4info=m.PROGRAM.p4info if has_p4info else None,
        p4_device_config=m.PROGRAM.json if has_json else b"",
        cookie={"cookie": 77},
    )


def test_only_a_commit_empties_the_switch(primary):
    primary.write([insert(m.host(1))])
    primary.set_pipeline(m.PROGRAM, Set.VERIFY, cookie=78)
    for json in (b"{", b"{}", ttp_p4.load().json):
        with refused(Status.INVALID_ARGUMENT):
            primary.set_pipeline(dataclasses.replace(m.PROGRAM, json=json))
    with refused(Status.NOT_FOUND):
        primary.set_pipeline(action=Set.COMMIT)
    assert (primary.read([entry("hosts")]), primary.get_pipeline().config.cookie.cookie) == ([m.host(1)], 77)
    primary.set_pipeline(m.PROGRAM)
    assert primary.read([entry("hosts")]) == []


def test_a_saved_pipeline_is_filled_while_the_old_one_forwards(primary):
    def reason():
        primary.send(packet=m.packet_out(frame(), through_tables=1))
        return primary.receive().packet.metadata[1].value

    primary.write([insert(entry("prefixes", action=call("punt", 1)))])
    primary.set_pipeline(m.PROGRAM, Set.VERIFY_AND_SAVE)
    assert primary.write([insert(entry("prefixes", action=call("punt", 2)))]) == [Code.OK]
    assert reason() == b"\1"
    primary.set_pipeline(action=Set.COMMIT)
    assert reason() == b"\2"


def test_reconciling_keeps_the_state_or_changes_nothing(primary):
    state = [m.member("uplinks", 1, 1), m.group(1, (1, 2)), m.host(1), m.multicast(3, (1, 0))]
    state += [entry("spread", m.exact(1), action={"action_profile_group_id": 1})]
    default = m.default("prefixes", call("forward", 2))
    assert not any(primary.write([*map(insert, state), modify(default)]))
    with refused(Status.INVALID_ARGUMENT, "cannot keep"):
        primary.set_pipeline(ttp_p4.load(), Set.RECONCILE_AND_COMMIT)
    primary.set_pipeline(m.PROGRAM, Set.RECONCILE_AND_COMMIT, cookie=78)
    assert primary.read([*state, m.default("prefixes")]) == [*state, default]
    assert primary.get_pipeline().config.cookie.cookie == 78


def test_an_atomic_batch_is_refused_whole(primary):
    with refused(Status.UNIMPLEMENTED):
        primary.write([insert(m.host(1))], atomicity="DATAPLANE_ATOMIC")
    assert primary.read([entry("hosts")]) == []


def test_a_read_larger_than_a_message_comes_in_several(primary):
    note = bytes(100_000)
    entries = [entry("prefixes", m.lpm(dst), action=call("forward", 1), metadata=note) for dst in range(60)]
    assert not any(primary.write([insert(each) for each in entries]))
    responses = list(primary.stub.Read(p4r.ReadRequest(device_id=1, entities=[entry("prefixes")])))
    assert max(response.ByteSize() for response in responses) < 4 << 20
    assert [each for response in responses for each in response.entities] == entries


def test_packets_come_back_in_order_and_to_the_primary_alone(primary, connect):
    backup = connect(election_id=5)
    payloads = [number.to_bytes(20) for number in range(300)]
    for payload in payloads:
        loop_back(primary, b"\0\0" + payload)
    assert [primary.receive().packet.payload for _ in payloads] == payloads
    loop_back(backup)
    assert backup.receive().error.canonical_code == Code.PERMISSION_DENIED


def test_a_bad_stream_message_is_answered_and_the_stream_goes_on(primary):
    too_wide, too_long = m.packet_out(b"", port=512), m.packet_out(bytes(20_000))
    for packet in (too_wide, too_long):
        primary.send(packet=packet)
        error = primary.receive().error
        assert (error.canonical_code, error.packet_out.packet_out) == (Code.INVALID_ARGUMENT, packet)
    primary.send(digest_ack={"digest_id": 1})
    assert primary.receive().error.HasField("digest_list_ack")
    primary.send(other={})
    assert primary.receive().error.canonical_code == Code.UNIMPLEMENTED
    loop_back(primary)
    assert primary.receive().HasField("packet")


def test_a_packet_out_without_a_cpu_port_says_so(start_switch):
    with Client(start_switch(cpu_port=None)) as client:
        client.set_pipeline(m.PROGRAM)
        loop_back(client)
        assert "--cpu-port" in client.receive().error.message


def test_a_digest_comes_again_after_its_acknowledgement(primary):
    def learn(*sources):
        for src in sources:
            primary.send(packet=m.packet_out(frame(src=src), through_tables=1))
        return primary.receive().digest

    config = m.digest(max_timeout_ns=10**6, ack_timeout_ns=10**12)
    primary.write([modify(m.default("prefixes", call("learn"))), insert(config)])
    first = learn(1)
    assert [member.bitstring for member in first.data[0].struct.members] == [b"\1", b"\xff"]
    assert [data.struct.members[0].bitstring for data in learn(1, 2).data] == [b"\2"]
    primary.send(digest_ack={"digest_id": first.digest_id, "list_id": first.list_id})
    assert learn(1).data == first.data


def test_an_idle_entry_is_announced(primary):
    primary.write([insert(m.host(1, idle_timeout_ns=1000, metadata=b"mine"))])
    (idle,) = primary.receive().idle_timeout_notification.table_entry
    assert (idle.match[0], idle.metadata, idle.idle_timeout_ns) == (m.exact(1), b"mine", 1000)


def test_two_switches_cannot_share_a_port_number(start_switch):
    port = start_switch().rpartition(":")[2]
    with pytest.raises(ServerError, match="in use"):
        start_switch(address=f"ipv4:127.0.0.1:{port}")


def certificate(folder, name):
    """A key, and a certificate for loopback that it has signed itself."""
    if not shutil.which("openssl"):
        pytest.skip("openssl, which makes the test's certificates, is not installed")
    key, certificate = folder / f"{name}.key", folder / f"{name}.pem"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, *names, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return key.read_bytes(), certificate.read_bytes()


def test_tls_admits_only_clients_with_a_signed_certificate(start_switch, tmp_path):
    (key, server), known, stranger = (certificate(tmp_path, n) for n in ("server", "known", "stranger"))
    address = start_switch(tls=Tls(server, key, client_ca=known[1]))
    with Client(address, credentials=grpc.ssl_channel_credentials(server, *known)) as client:
        assert client.first_answer.status.code == Code.OK
    options = [("grpc.enable_http_proxy", 0)]
    for channel in (
        grpc.secure_channel(address, grpc.ssl_channel_credentials(server, *stranger), options),
        grpc.secure_channel(address, grpc.ssl_channel_credentials(server), options),
        grpc.insecure_channel(address, options),
    ):
        with channel, refused(Status.UNAVAILABLE):
            p4r_grpc.P4RuntimeStub(channel).Capabilities(p4r.CapabilitiesRequest(), timeout=20)
    with pytest.raises(ServerError, match="PEM pair"):
        start_switch(tls=Tls(server, stranger[0]))
