"""Any cable of a live fabric to a pcap, by tcpdump."""

import contextlib
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ttp_input.errors import InputError
from ttp_lab.errors import LiveError
from ttp_lab.live.network.layout import Layout
from ttp_lab.live.switches.plan import fabric_mtu
from ttpoe.wire import ETHERNET_BYTES

# libpcap hands over frames in blocks, and a block that isn't full only after a while.
FLUSH_S = 0.1


@dataclass
class Capture:
    #: Ends when nothing more can be captured or written.
    writer: subprocess.Popen[bytes]
    #: Once the capture is over: why the file is not whole, if it is not.
    failure: str | None = None


def open_capture(path: Path) -> IO[bytes]:
    try:
        return path.open("wb")
    except OSError as error:
        raise InputError(f"cannot write the capture: {error.strerror}", path) from None


def _start(
    layout: Layout, command: list[str], source: IO[bytes] | int | None, sink: IO[bytes] | int
) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        command,
        env=layout.claim.environment(),
        stdin=source,
        stdout=sink,
        stderr=subprocess.PIPE,
        process_group=0,
    )


@contextlib.contextmanager
def capturing(layout: Layout, cable: int, output: IO[bytes]) -> Iterator[Capture]:
    """Writes both directions, from entering until leaving."""
    if shutil.which("tcpdump") is None:
        raise LiveError("a capture needs tcpdump: apt-get install tcpdump")
    end = layout.ends[cable][1]
    # We open the file, since AppArmor lets tcpdump write only some. As root it stays ours to clean up.
    options = ["-w", "-", "-Z", "root", "--packet-buffered", "--immediate-mode", "-B", "32768"]
    options += ["-s", str(ETHERNET_BYTES + fabric_mtu(layout.topology.payload_bytes))]
    command = end.namespace.command(["tcpdump", "-i", end.interface, *options])
    with (
        _start(layout, command, subprocess.DEVNULL, subprocess.PIPE) as tcpdump,
        # tcpdump takes no notice of a write that fails, as on a full disk.
        _start(layout, ["cat"], tcpdump.stdout, output) as writer,
    ):
        capture = Capture(writer)
        try:
            assert tcpdump.stdout is not None
            assert tcpdump.stderr is not None
            tcpdump.stdout.close()  # or tcpdump would wait for us if the writer ended
            if b"listening on" not in (greeting := tcpdump.stderr.readline()):
                raise LiveError(f"tcpdump did not start: {greeting.decode(errors='replace').strip()}")
            yield capture
            time.sleep(FLUSH_S)
        finally:
            tcpdump.send_signal(signal.SIGTERM)
            complaint = writer.communicate()[1]
        if writer.returncode > 0:
            capture.failure = complaint.decode(errors="replace").strip().rpartition(": ")[2]
