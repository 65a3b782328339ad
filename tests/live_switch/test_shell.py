"""p4lang's own client, p4runtime-shell, against our server."""

import subprocess
import sys

import pytest

from tests.live_switch.commands import switch_process
from tests.p4runtime import messages as m
from tests.p4runtime.client import Client
from tests.support import PATIENCE_S, ttpfabric
from ttp_lab.cli.shell.program import ShellError, shell_environment, shell_python

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="live switches need Linux")

SESSION = """
import sys
import p4runtime_sh.shell as sh
from p4runtime_sh.p4runtime import P4RuntimeWriteException

address, p4info, json = sys.argv[1:]
sh.setup(device_id=0, grpc_addr=address, election_id=(0, 1), config=sh.FwdPipeConfig(p4info, json))
try:
    host = sh.TableEntry("hosts")(action="deliver")
    host.match["dst"], host.action["port"] = "00:00:00:00:00:01", "2"
    host.insert()
    try:
        host.insert()
    except P4RuntimeWriteException as error:
        print("=", "ALREADY_EXISTS" in str(error))

    punt = sh.TableEntry("prefixes")(action="punt")
    punt.match["dst"], punt.action["reason"] = "0/40", "5"
    punt.insert()
    sh.ActionProfileMember("uplinks")(member_id=1, action="NoAction").insert()
    sh.ActionProfileGroup("uplinks")(group_id=1).add(1, weight=2).insert()
    sh.MulticastGroupEntry(7).add(1).add(2).insert()

    packets = sh.PacketIn()
    sh.PacketOut(bytes(5) + b"\\1" + b"x" * 54, port="0", through_tables="1").send()
    packet = packets.packet_in_queue.get(timeout=60).packet
    print("=", [field.value.hex() for field in packet.metadata], len(packet.payload))
    print("=", [(e.packet_count, e.byte_count) for e in sh.DirectCounterEntry("hits").read()])
    print("=", [e.action["port"].value.hex() for e in sh.TableEntry("hosts").read()])
finally:
    sh.teardown()
"""


@pytest.fixture(scope="module")
def python():
    try:
        return shell_python()
    except ShellError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def address():
    with switch_process("--no-p4", "--", "--cpu-port", m.CPU_PORT) as process:
        yield process.address


def typed(lines, *arguments, tmp_path):
    """What `ttpfabric shell` prints for these lines."""
    environment = shell_environment() | {"IPYTHONDIR": str(tmp_path)}
    done = ttpfabric("shell", *arguments, input="\n".join([*lines, "exit", ""]), env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


@linux_only
def test_p4runtime_shell_programs_the_switch_and_exchanges_packets(python, address):
    files = [m.PROGRAM.p4info_path, m.FOLDER / "fabric.json"]
    command = [python, "-c", SESSION, address, *files]
    done = subprocess.run(
        command, env=shell_environment(), capture_output=True, text=True, timeout=PATIENCE_S
    )
    answers = [line[2:] for line in done.stdout.splitlines() if line.startswith("= ")]
    assert answers == ["True", "['ff', '05'] 60", "[(1, 62)]", "['02']"], done.stderr
    with Client(address, device_id=0, election_id=1) as client:
        assert client.read([m.group(1)])[0].action_profile_group.members[0].weight == 2
        assert len(client.read([m.multicast(7)])) == 1


@linux_only
def test_the_shell_command_leaves_a_controller_in_charge_unless_told(python, address, tmp_path):
    lines = [
        "te = table_entry['hosts'](action='deliver')",
        "te.match['dst'] = '9'",
        "te.action['port'] = '1'",
    ]
    lines += ["te.insert()"]
    with Client(address, device_id=0, election_id=10) as controller:
        controller.set_pipeline(m.PROGRAM)
        assert "only have read access" in typed(lines, address, tmp_path=tmp_path)
        assert controller.read([m.entry("hosts")]) == []
        typed(lines, address, "--take-over", tmp_path=tmp_path)
        assert controller.read([m.entry("hosts")]) == [m.host(9)]


def test_the_shell_command_shows_a_simulated_switch_after_its_workload(python, tmp_path):
    lines = [
        "print('hosts', len(list(table_entry['hosts'].read())))",
        "print('busy', sum(cell.packet_count > 8 for cell in counter_entry['port_received'].read()))",
    ]
    settings = ["--target=sim", "--topology=leaf-spine:leaves=2,spines=1,hosts=1"]
    output = typed(lines, "leaf0", *settings, "--workload=permutation:size=20KB", tmp_path=tmp_path)
    assert "hosts 2" in output and "busy 2" in output


def test_an_unknown_switch_is_named_with_the_nearest(python):
    done = ttpfabric("shell", "laef0", "--target=sim", "--topology=leaf-spine:leaves=2,spines=1,hosts=1")
    assert (done.returncode, "did you mean 'leaf0'" in done.stderr) == (2, True)
