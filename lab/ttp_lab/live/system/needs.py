"""What each live target needs of this machine, and how to get what it lacks."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass

from ttp_lab.errors import LiveError

BMV2_PROGRAM = "simple_switch_grpc"
# The first release that has --priority-queues, and shows a frame the depth of its own queue.
OLDEST_BMV2 = (1, 15, 1)
# Program: the Debian and Ubuntu package that has it.
PACKAGES = {
    "mnexec": "mininet",
    "ifconfig": "net-tools",
    "ip": "iproute2",
    "tc": "iproute2",
    "ethtool": "ethtool",
}


@dataclass(frozen=True)
class Lack:
    what: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.what}: {self.remedy}"


def lacks(target: str) -> list[Lack]:
    """Empty if the live target can run here."""
    if sys.platform != "linux":
        return [Lack("Linux", "use `--target sim`, or `docker compose up`")]
    found = _missing_programs()
    if os.geteuid() != 0:
        found.append(Lack("root", 'run it as `sudo -E env PATH="$PATH" ttpfabric ...`'))
    elif not found:
        found += _kernel_lacks()
    return found + (_bmv2_lacks() if target == "bmv2" else [])


def require(target: str) -> None:
    if found := lacks(target):
        raise LiveError("\n  ".join([f"the {target} target needs", *map(str, found)]))


def _missing_programs() -> list[Lack]:
    missing = [program for program in PACKAGES if shutil.which(program) is None]
    packages = " ".join(dict.fromkeys(PACKAGES[program] for program in missing))
    return [Lack(", ".join(missing), f"apt-get install {packages}")] if missing else []


def _kernel_lacks() -> list[Lack]:
    # Mininet would wait for ever on a shell that could not get its namespace, so try one first.
    if not _succeeds("mnexec", "-n", "true"):
        remedy = (
            "in Docker, add the capabilities NET_ADMIN and SYS_ADMIN, and `apparmor:unconfined` if need be"
        )
        return [Lack("the right to make network namespaces", remedy)]
    if not _succeeds("mnexec", "-n", "ip", "link", "add", "type", "veth"):
        return [Lack("veth interfaces", "modprobe veth; in Docker, add the capability NET_ADMIN")]
    return []


def _bmv2_lacks() -> list[Lack]:
    elsewhere = "or use `--target embedded`, or `docker compose up`"
    if shutil.which(BMV2_PROGRAM) is None:
        return [Lack(BMV2_PROGRAM, f"put p4lang/behavioral-model's on PATH, {elsewhere}")]
    if "--thrift-port" not in _output(BMV2_PROGRAM, "--help"):
        what = f"a {BMV2_PROGRAM} that starts and has Thrift, which sets its queues"
        return [Lack(what, f"install one configured --with-thrift, {elsewhere}")]
    version = _output(BMV2_PROGRAM, "--version").strip()
    if tuple(map(int, re.findall(r"\d+", version.partition("-")[0]))) < OLDEST_BMV2:
        oldest = ".".join(map(str, OLDEST_BMV2))
        what = f"BMv2 {oldest} or later, for its priority queues (this is {version or 'of no known version'})"
        return [Lack(what, f"install a newer one, {elsewhere}")]
    return []


def _succeeds(*command: str) -> bool:
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def _output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False).stdout
