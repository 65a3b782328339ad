"""Runs the data-plane tests: PTF, in the namespace of one switch."""

import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import ttp_p4
from ttp_controller.pipeline import Pipeline
from ttp_input.errors import InputError
from ttp_lab.live.network.lone import LoneSwitch, lone_switch
from ttp_lab.live.switches.plan import LiveTarget
from ttp_ptf.layout import PORTS

# PTF runs each test as a suite of its own, and frames each with these.
_FRAMING = re.compile(r"|-{70}|Ran 1 test in .*|OK|FAILED \(.*\)|Using packet manipulation module.*")


@dataclass(frozen=True)
class Outcome:
    ran: int
    passed: int
    status: int

    @property
    def is_success(self) -> bool:
        return self.status == 0 and 0 < self.ran == self.passed


def run(target: LiveTarget, names: Sequence[str], program: Path | None, captures: Path | None) -> Outcome:
    """Prints a line for each test as it ends, and the reason for each failure."""
    Pipeline(ttp_p4.load(program))  # or every test would fail for what the program lacks
    names = _specs(names, captures)
    with lone_switch(target, PORTS) as switch:
        folders = {"switch": switch.folder, "program": program, "captures": captures}
        params = ";".join(f"{key}={str(path.resolve())!r}" for key, path in folders.items() if path)
        with subprocess.Popen(
            switch.namespace.command([*_command(switch), f"--test-params={params}", *names]),
            cwd=switch.folder,  # which takes PTF's log and capture with it when it goes
            env=switch.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as ptf:
            assert ptf.stdout is not None
            try:
                ran, passed = _relay(ptf.stdout)
                return Outcome(ran, passed, ptf.wait())
            finally:
                ptf.kill()


def known_tests() -> list[str]:
    """Each as `topic.Test`. They are read, not imported: importing them takes a running PTF."""
    return [
        f"{path.stem}.{name}"
        for path in sorted(_cases().glob("*.py"))
        for name in re.findall(r"^class (\w+)\(", path.read_text(), re.MULTILINE)
    ]


def _specs(names: Sequence[str], captures: Path | None) -> list[str]:
    """The tests that `names` choose: by topic, by name, or by both."""
    known = known_tests()
    if captures is None:
        if any("captures" in name.split(".") for name in names):
            raise InputError("the topic `captures` needs --captures FOLDER")
        known = [test for test in known if not test.startswith("captures.")]
    elif not any(captures.glob("*.pcap")):
        raise InputError(f"{captures}: no .pcap files there")
    chosen = []
    for name in names:
        matches = [test for test in known if name in (test, *test.split("."))]
        if not matches:
            raise InputError(f"no test or topic is called {name!r}; `ttpfabric ptf --list` names them")
        chosen += matches
    return chosen or known


def _cases() -> Path:
    return Path(str(resources.files("ttp_ptf"))) / "cases"


def _command(switch: LoneSwitch) -> list[str]:
    return [
        *(sys.executable, "-P", "-u", "-m", "ttp_ptf"),
        f"--test-dir={_cases()}",
        *(f"--interface={port}@{interface}" for port, interface in switch.interfaces.items()),
        "--qlen=10000",
        "--socket-recv-size=16384",
        "--debug=warning",
    ]


def _relay(lines: Iterable[str]) -> tuple[int, int]:
    ran = passed = 0
    for line in map(str.rstrip, lines):
        ran += line.startswith("Ran 1 test in ")
        passed += line == "OK"
        if not _FRAMING.fullmatch(line):
            print(line, flush=True)
    return ran, passed
