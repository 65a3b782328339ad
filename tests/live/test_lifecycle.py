"""However a fabric ends, nothing of it remains, and nothing else is touched."""

import json
import os
import pty
import select
import signal
import subprocess

import pytest

from tests.live.support import (
    CABLES,
    ON_EMBEDDED,
    SMALL,
    TARGETS,
    namespaces_in_use,
    namespaces_of,
    output,
    up,
)
from tests.support import PATIENCE_S, command, eventually, ttpfabric
from ttp_lab.live.system import processes, state
from ttp_native.cache import cache_root

TINY = "leaf-spine:leaves=1,spines=1,hosts=2"


def assert_gone(claim, namespaces):
    assert processes.carrying(claim.token) == []
    assert not claim.folder.exists()
    assert namespaces
    eventually(lambda: not namespaces & namespaces_in_use())


@pytest.mark.parametrize("target", TARGETS)
def test_sigterm_ends_even_what_a_user_left_running_on_a_host(target):
    with up(target, TINY, "--no-controller") as fabric:
        fabric("exec", "h0", "sh", "-c", "setsid sleep 600 > /dev/null 2>&1 &")
        namespaces = namespaces_of(fabric.pids())
        fabric.process.terminate()
        assert fabric.process.wait(PATIENCE_S) == 128 + signal.SIGTERM
    assert len(namespaces) == 3
    assert_gone(fabric.layout.claim, namespaces)


@ON_EMBEDDED
def test_ctrl_c_pressed_again_and_again_during_a_run_leaves_nothing():
    arguments = "run", "permutation", "--size", "5MB", "--target", "embedded", "--topology"
    with subprocess.Popen(
        command(*arguments, f"{TINY},{CABLES['embedded']}"),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as running:
        (claim,) = eventually(state.running)
        eventually((claim.folder / "h1.lock").exists)
        namespaces = namespaces_of(processes.carrying(claim.token))
        while claim.folder.exists() and running.poll() is None:
            running.send_signal(signal.SIGINT)
            select.select([], [], [], 0.02)
        running.communicate()
    assert running.returncode != 0
    assert_gone(claim, namespaces)


@ON_EMBEDDED
def test_clean_removes_what_sigkill_left_and_spares_a_fabric_that_runs():
    with up("embedded", TINY, "--no-controller") as kept, up("embedded", TINY, "--no-controller") as killed:
        namespaces, kept_pids = namespaces_of(killed.pids()), kept.pids()
        killed.process.kill()
        killed.process.wait()
        assert killed.pids()
        assert killed.name in output("doctor")
        assert output("clean").startswith(f"removed {killed.name}, and ended ")
        assert_gone(killed.layout.claim, namespaces)
        assert kept.pids() == kept_pids


@ON_EMBEDDED
def test_a_controller_that_cannot_start_is_quoted_and_leaves_nothing(tmp_path):
    policy = tmp_path / "broken.py"
    policy.write_text("raise SystemExit('this policy is broken')\n")
    topology = f"{TINY},{CABLES['embedded']}"
    done = ttpfabric(
        "run", "permutation", "--target", "embedded", "--topology", topology, "--routing", policy
    )
    assert done.returncode != 0
    assert "this policy is broken" in done.stderr
    assert list(state.state_root().iterdir()) == []


@ON_EMBEDDED
def test_a_folder_without_a_program_is_refused_as_bad_input(tmp_path):
    done = ttpfabric("up", "--topology", f"{TINY},{CABLES['embedded']}", "--program", tmp_path)
    assert (done.returncode, str(tmp_path) in done.stderr, "Traceback" in done.stderr) == (2, True, False)


@pytest.mark.parametrize("target", TARGETS)
def test_run_prints_its_json_alone_and_leaves_nothing_even_with_read_only_sysctls(target):
    as_in_docker = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount -o bind,ro /proc/sys /proc/sys && exec "$@"',
        "sh",
    ]
    run = command(
        "run", "permutation:size=8192", "--target", target, "--topology", f"{SMALL},{CABLES[target]}"
    )
    done = subprocess.run([*as_in_docker, *run, "--json"], capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.returncode == 0, done.stderr
    assert "Error" not in done.stderr  # as Mininet says, when it tries to raise the machine's limits
    result = json.loads(done.stdout)
    assert (result["target"], result["frames"]["delivered"], result["frames"]["reordered"]) == (target, 32, 0)
    assert [flow["delivered_bytes"] for flow in result["flows"]] == [8192] * 4
    assert list(state.state_root().iterdir()) == []


@ON_EMBEDDED
def test_a_terminal_gets_mininets_prompt(tmp_path):
    terminal, inner = pty.openpty()
    arguments = "up", "--no-controller", "--topology", f"{TINY},{CABLES['embedded']}"
    environment = os.environ | {"HOME": str(tmp_path), "TTPFABRIC_CACHE": str(cache_root())}
    with subprocess.Popen(
        command(*arguments), stdin=inner, stdout=inner, stderr=inner, env=environment
    ) as ran:
        os.close(inner)

        def answer(line):
            os.write(terminal, line)
            text = b""
            while not text.endswith(b"mininet> "):
                assert select.select([terminal], [], [], PATIENCE_S)[0]
                text += os.read(terminal, 4096)
            return text.decode()

        try:
            answer(b"")
            assert "98:ed:5c:00:00:02" in answer(b"h1 ip link\n")
            assert "10.0.0.2" in answer(b"h0 echo h1\n")
            answer(b"link leaf0 spine0 down\n")
            assert "NO-CARRIER" in answer(b"spine0 ip link show spine0-eth1\n")
            os.write(terminal, b"exit\n")
            assert ran.wait(PATIENCE_S) == 0
        finally:
            ran.terminate()
            os.close(terminal)
    assert list(state.state_root().iterdir()) == []
