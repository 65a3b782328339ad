"""Live fabrics, started and used through the command line as a user would."""

import contextlib
import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import command, ttpfabric
from ttp_lab.live.controller.control import in_charge
from ttp_lab.live.fabric.running import find
from ttp_lab.live.system import needs, processes, state

# Slow enough for any machine, with timeouts of a fraction of a second.
CABLES = {"embedded": "rate=2M,delay=100us,buffer=16", "bmv2": "rate=600k,delay=300us,buffer=8"}
SMALL = "leaf-spine:leaves=2,spines=2,hosts=2"


def needs_target(target):
    lacks = "; ".join(map(str, needs.lacks(target)))
    return pytest.mark.skipif(bool(lacks), reason=f"the {target} target needs {lacks}")


ON_EMBEDDED = needs_target("embedded")
TARGETS = [pytest.param("embedded", marks=ON_EMBEDDED), pytest.param("bmv2", marks=needs_target("bmv2"))]


def output(*arguments):
    done = ttpfabric(*arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def namespaces_of(pids):
    return {Path(f"/proc/{pid}/ns/net").readlink() for pid in pids} - {Path("/proc/self/ns/net").readlink()}


def namespaces_in_use():
    found = set()
    for link in Path("/proc").glob("[0-9]*/ns/net"):
        with contextlib.suppress(OSError):
            found.add(link.readlink())
    return found


@dataclass
class Up:
    name: str
    process: subprocess.Popen

    def __post_init__(self):
        self.running = find(self.name)
        self.layout = self.running.layout

    def __call__(self, subcommand, *arguments):
        return output(subcommand, "--fabric", self.name, *arguments)

    def status(self):
        return in_charge(self.layout.claim, 1).query("status")

    def pids(self):
        return processes.carrying(self.layout.claim.token)


@contextlib.contextmanager
def up(target, topology, *options, environment=None):
    name = state.private_name("test")
    arguments = "up", "--name", name, "--target", target, "--topology", f"{topology},{CABLES[target]}"
    with subprocess.Popen(
        command(*arguments, *options),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | (environment or {}),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        try:
            assert "is up" in process.stdout.readline()
            yield Up(name, process)
        finally:
            process.terminate()
