import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.live.conftest import own_state_folder  # noqa: F401
from tests.live.support import ON_EMBEDDED, SMALL, up
from tests.support import PATIENCE_S, command, eventually, ttpfabric
from ttp_input.chakra import read_trace
from ttp_lab.live.network import nodes
from ttp_lab.live.system import state
from ttp_lab.runner.launch.ranks import begins_with_torch

HERE = "launch", "--target", "sim"

SLEEPS = """
import os, subprocess, sys, time
child = subprocess.Popen(["sleep", "600"])
sys.stdout.write(f"{os.getpid()} {child.pid}\\n")
time.sleep(600)
"""

SUMS = """
import os, sys
import torch, ttpoe.torch
from torch import distributed as dist

dist.init_process_group("ttpoe")
rank, size, step = dist.get_rank(), dist.get_world_size(), 0
is_over = torch.zeros(1)
while not is_over:
    dist.all_reduce(sums := torch.arange(20_000) + rank + step)
    assert torch.equal(sums, (torch.arange(20_000) + step) * size + sum(range(size)))
    step += 1
    if rank == 0:
        print(step)
    dist.broadcast(is_over.fill_(os.path.exists(sys.argv[1])), 0)
dist.destroy_process_group()
"""


#: In each step, one rank computes for 60 ms and the other for 20 ms.
UNEVEN = """
import time
import torch, ttpoe.torch
from torch import distributed as dist

dist.init_process_group("ttpoe")
optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 1)
for step in range(7):
    time.sleep(0.06 if step % 2 == dist.get_rank() else 0.02)
    dist.all_reduce(torch.ones(250_000))
    optimizer.step()
"""


@pytest.fixture
def script(tmp_path):
    def saved(text):
        (path := tmp_path / "job.py").write_text(text)
        return path

    return saved


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_ranks_get_torchruns_variables_and_the_scripts_own_options(script):
    text = """
import json, os, sys
names = "RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_ADDR"
sys.stdout.write(json.dumps([*map(os.environ.get, names), __name__, *sys.argv[1:]]) + "\\n")
"""
    done = ttpfabric(*HERE, "--ranks", 2, script(text), "--ranks", "a b")
    assert sorted(map(json.loads, done.stdout.splitlines())) == [
        [rank, rank, "2", "2", "127.0.0.1", "__main__", "--ranks", "a b"] for rank in "01"
    ]
    assert done.returncode == 0 and "note: there is no prediction: rank 0 recorded nothing" in done.stderr


def test_a_recording_that_was_asked_for_and_not_made_is_an_error(script, tmp_path):
    done = ttpfabric(*HERE, "--ranks", 2, "--record", tmp_path, script(""))
    assert done.returncode == 1 and "rank 0 recorded nothing" in done.stderr


def test_the_prediction_is_the_late_ranks_computation_and_then_the_cables_time(script, tmp_path):
    (stale := tmp_path / "trace.2.et").touch()
    options = "--ranks", 2, "--record", tmp_path, "--topology", f"{SMALL},rate=50M", "--hosts", "h0,h3"
    done = ttpfabric(*HERE, *options, script(UNEVEN))
    assert done.returncode == 0 and "recorded 6 iterations" in done.stdout, done.stderr
    time_ms, compute_ms = map(
        float, re.search(r"time of (\S+) ms .*: (\S+) ms of comp", done.stdout).groups()
    )
    assert 59 < compute_ms < time_ms - 80  # the early rank's half of the 160 ms may be hidden
    assert time_ms < compute_ms + 190
    collectives = [
        node.attributes for node in read_trace(tmp_path / "trace.1.et") if node.name == "all_reduce"
    ]
    assert [each["comm_size"] for each in collectives] == [1_000_000] and not stale.exists()


def test_a_failed_rank_is_named_and_the_earlier_recording_stays(script, tmp_path):
    (earlier := tmp_path / "trace.0.et").write_text("earlier")
    failing = script("import os, sys\nsys.exit(7 * (os.environ['RANK'] == '1'))")
    done = ttpfabric(*HERE, "--ranks", 3, "--record", tmp_path, failing)
    assert (done.returncode, done.stderr) == (1, "ttpfabric: rank 1 ended with status 7\n")
    assert sorted(tmp_path.iterdir()) == [failing, earlier] and earlier.read_text() == "earlier"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_rank_and_no_child_of_one_outlives_the_launcher(script, tmp_path, number):
    with subprocess.Popen(
        command(*HERE, "--ranks", 2, "--record", tmp_path / "trace", script(SLEEPS)),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as launcher:
        pids = [pid for _ in range(2) for pid in launcher.stdout.readline().split()]
        assert sum(map(is_alive, pids)) == 4
        launcher.send_signal(number)
        assert launcher.wait(PATIENCE_S) != 0
    eventually(lambda: not any(map(is_alive, pids)), 30)
    assert number == signal.SIGKILL or not any((tmp_path / "trace").iterdir())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--ranks", 5, "--topology", SMALL), "has 4 hosts, for 5 ranks"),
        (("--ranks", 2, "--hosts", "h1,h1"), "2 different hosts"),
        (("--ranks", 2, "--fabric", "mine"), "target is the fabric's own"),
        (("--ranks", 2, "absent.py"), "absent.py: there is no such script"),
    ],
)
def test_bad_input_is_refused_before_any_rank_runs(script, options, cause):
    done = ttpfabric(*HERE, *options, script("print('ran')"))
    assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr


@pytest.mark.parametrize(
    ("source", "is_shared"),
    [
        ('"""Doc."""\nimport os, numpy\nfrom torch import nn', True),
        ("import ttpoe.torch", True),
        ("import os\nos.environ['OMP_NUM_THREADS'] = '4'\nimport torch", False),
        ("import my_setup, torch", False),
        ("import torch(", False),
    ],
)
def test_ranks_share_an_import_of_pytorch_only_if_nothing_could_have_changed_it(source, is_shared):
    assert begins_with_torch(source.encode()) == is_shared


@ON_EMBEDDED
def test_a_job_has_a_name_on_its_fabric_and_survives_a_cut_cable_and_a_dead_controller(script, tmp_path):
    with up("embedded", SMALL, "--dashboard", "off") as fabric:
        options = "--ranks", 4, "--hosts", "h0,h2,h1,h3", "--job", "my sums", script(SUMS), tmp_path / "over"
        with subprocess.Popen(command("launch", *options), stdout=subprocess.PIPE, text=True) as launcher:
            try:
                assert launcher.stdout.readline() == "1\n"
                eventually(
                    lambda: {job["job"]: job["sending_links"] for job in fabric.status()["jobs"]}.get(
                        "my sums"
                    )
                )
                sent_bytes = fabric.layout.sent_bytes()
                assert sent_bytes[fabric.layout.topology.cable_named("leaf0-spine0")].min() > 20_000
                fabric("fault", "controller_kill")
                fabric("fault", "cable_down", "leaf0-spine0")
                eventually(lambda: (fabric.layout.sent_bytes() - sent_bytes).max() > 600_000, 60)
                (tmp_path / "over").touch()
                assert launcher.wait(PATIENCE_S) == 0
            finally:
                launcher.kill()


@ON_EMBEDDED
def test_torchrun_joins_two_hosts_by_raw_frames(script, tmp_path):
    with state.claim("veth") as claim, nodes.network(claim) as net:
        hosts = [net.add_host(f"h{number}", f"10.0.0.{number + 1}/24") for number in range(2)]
        net.addLink(*hosts, intf=nodes.Interface)
        for host in hosts:
            nodes.bring_up(host.namespace, [f"{host.name}-eth0"], 1500)
        net.build()
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--master-addr=10.0.0.1"]
        ranks = [
            subprocess.Popen(
                host.namespace.command(
                    [*torchrun, f"--node-rank={number}", str(script(SUMS)), str(tmp_path)]
                ),
                env=claim.environment()
                | {"TTPOE_SOCKET_IFNAME": f"h{number}-eth0", "RES_OPTIONS": "attempts:0"},
            )
            for number, host in enumerate(hosts)
        ]
        assert [rank.wait(PATIENCE_S) for rank in ranks] == [0, 0]
        counts = (
            Path(f"/proc/{hosts[0].pid}/net/dev").read_text(),
            Path(f"/proc/{hosts[0].pid}/net/netstat").read_text(),
        )
    names, values = (line.split() for line in counts[1].splitlines() if line.startswith("IpExt"))
    received_bytes, by_ip = (
        int(re.search(r"h0-eth0: *(\d+)", counts[0])[1]),
        int(values[names.index("InOctets")]),
    )
    assert received_bytes > 160_000 > by_ip
