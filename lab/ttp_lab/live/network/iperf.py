"""IP throughput between two of Mininet's hosts, measured by iperf3."""

import contextlib
import json
import re
import shutil
import subprocess
from collections.abc import Iterator
from typing import Any

from ttp_lab.errors import LiveError

PROGRAM = "iperf3"
#: For connecting, and again for exchanging the results, on top of the test's own time.
PATIENCE_S = 20


def measure(client: Any, server: Any, udp_rate: str | None, seconds: int, port: int) -> tuple[float, float]:
    """Bits a second as the server received them and as the client sent them. Without a rate, it is TCP."""
    if shutil.which(PROGRAM) is None:
        raise LiveError(f"this needs {PROGRAM}: apt-get install {PROGRAM}")
    if client is server or not (client.IP() and server.IP()):
        raise LiveError("name two different hosts that have IP addresses")
    # iperf3 would read any other text as 0, which means no limit.
    if udp_rate and not re.fullmatch(r"\d+(\.\d+)?[kmg]?", udp_rate, re.IGNORECASE):
        raise LiveError(f"{udp_rate!r} is not a rate in bits a second, like 500K or 10M")
    options = [f"--client={server.IP()}", f"--time={seconds}", f"--connect-timeout={1000 * PATIENCE_S}"]
    options += ["--udp", f"--bitrate={udp_rate}"] if udp_rate else []
    with _running(server, port, "--server", "--one-off", "--forceflush") as serving:
        greeting = ""
        while "listening" not in greeting:
            if not (line := serving.stdout.readline()):
                raise LiveError(f"{server.name}: {greeting.strip()}")
            greeting += line
        with _running(client, port, "--json", *options) as sending:
            try:
                text, _ = sending.communicate(timeout=seconds + 2 * PATIENCE_S)
            except subprocess.TimeoutExpired:
                raise LiveError(f"{server.name} stopped answering {client.name}") from None
    try:
        report = json.loads(text)
    except ValueError:  # it refuses its options in plain text
        report = {"error": text.strip().partition("\n")[0]}
    if "error" in report:
        raise LiveError(f"{client.name}: {report['error']}")
    return report["end"]["sum_received"]["bits_per_second"], report["end"]["sum_sent"]["bits_per_second"]


@contextlib.contextmanager
def _running(host: Any, port: int, *options: str) -> Iterator[Any]:
    with host.popen([PROGRAM, f"--port={port}", *options], stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield process
        finally:
            process.kill()
