"""Names, owners and cleaning. None of this needs root."""

import socket
import subprocess
import sys

import pytest

from tests.support import eventually, ttpfabric
from ttp_lab.errors import LiveError
from ttp_lab.live.controller import control
from ttp_lab.live.system import needs, processes, state
from ttp_lab.observe import serving

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="live fabrics need Linux")

DIES_OWNING = """
import os, signal, subprocess
from ttp_lab.live.system import state
with state.claim("crashed") as claim:
    subprocess.Popen(["sleep", "600"], env=claim.environment(), stdout=subprocess.DEVNULL)
    print(claim.token, flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture
def crashed_token():
    token = subprocess.run(
        [sys.executable, "-c", DIES_OWNING], stdout=subprocess.PIPE, text=True
    ).stdout.strip()
    assert len(processes.carrying(token)) == 1
    return token


def test_clean_ends_only_the_processes_of_a_dead_owner(crashed_token):
    foreign = state.state_root() / "not-ours"
    foreign.mkdir()
    with subprocess.Popen(["sleep", "600"]) as bystander, state.claim("alive") as alive:
        try:
            assert state.clean() == [state.Removed("crashed", 1)]
            assert processes.carrying(crashed_token) == []
            assert (bystander.poll(), foreign.exists(), state.running()) == (None, True, [alive])
        finally:
            bystander.kill()


def test_a_crashed_fabric_does_not_block_the_next_of_its_name(crashed_token):
    with state.claim("crashed") as claim:
        assert claim.token != crashed_token
        assert processes.carrying(crashed_token) == []


def test_a_name_in_use_is_refused_and_its_fabric_is_left_alone():
    with state.claim("taken") as first:
        with pytest.raises(LiveError, match="'taken' is running"), state.claim("taken"):
            pass
        assert state.running() == [first]


@pytest.mark.parametrize("name", ["", "..", "../x", "a/b", "a b", "x" * 33, "x\n"])
def test_a_name_must_be_one_plain_word(name):
    with pytest.raises(LiveError, match="can't name a fabric"), state.claim(name):
        pass


def test_a_state_folder_that_cannot_hold_sockets_is_refused(monkeypatch):
    monkeypatch.setenv(state.ROOT_VARIABLE, str(state.state_root() / ("x" * 80)))
    with pytest.raises(LiveError, match="too long a path"), state.claim("default"):
        pass


def test_a_failure_ends_the_fabrics_processes():
    with pytest.raises(ZeroDivisionError), state.claim("failing") as claim:
        child = subprocess.Popen(["sleep", "600"], env=claim.environment())
        eventually(lambda: processes.carrying(claim.token))
        raise ZeroDivisionError
    assert (child.wait(), claim.folder.exists()) == (-9, False)


def test_finding_says_when_there_is_no_fabric_or_more_than_one():
    with pytest.raises(LiveError, match="no fabric is up"):
        state.find()
    with state.claim("a") as a, state.claim("b") as b:
        for claim in (a, b):
            claim.owner_socket.touch()
            (claim.folder / state.STAYS_UP_FILE).touch()
        with pytest.raises(LiveError, match="several fabrics are up; choose one of a, b"):
            state.find()


def test_doctor_names_what_is_missing_and_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    done = ttpfabric("doctor", "--target", "bmv2")
    assert done.returncode == 1
    assert "sim: ready" in done.stdout
    assert "apt-get install mininet net-tools iproute2 ethtool" in done.stdout
    assert "simple_switch_grpc: put p4lang/behavioral-model's on PATH" in done.stdout
    with pytest.raises(LiveError, match="the embedded target needs"):
        needs.require("embedded")


def test_only_a_fabric_of_up_is_joined_without_its_name():
    with state.claim("calibration") as brief, state.claim("lab") as lasting:
        for claim in (brief, lasting):
            claim.owner_socket.touch()
        with pytest.raises(LiveError, match="no fabric is up"):
            state.find()
        (lasting.folder / state.STAYS_UP_FILE).touch()
        assert (state.find(), state.find("calibration")) == (lasting, brief)


def test_a_controller_that_hangs_is_passed_over_for_its_standby(monkeypatch):
    monkeypatch.setattr(control, "PROBE_S", 1)
    with state.claim("lab") as claim, socket.socket(socket.AF_UNIX) as hung:
        hung.bind(str(control.new_socket(claim.folder, 1)))
        hung.listen()
        with pytest.raises(LiveError, match="has not answered for 1 s"):
            control.in_charge(claim, 1, timeout_s=1).query("progress")

        def progress():
            return control.Progress(switches=4)

        with serving.in_thread(control.new_socket(claim.folder, 1), serving.routes([progress])):
            assert control.progress(claim).switches == 4
