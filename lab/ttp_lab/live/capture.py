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

from ttp_lab.live.errors import LiveError
from ttp_lab.live.layout import Layout
from ttp_topologies.errors import InputError

# libpcap hands over frames in blocks, and a block that isn't full only after a while.
FLUSH_S = 0.1


@dataclass
class Capture:
    tcpdump: subprocess.Popen[bytes]
    #: Once it has ended: why tcpdump gave up, if it did.
    failure: str | None = None


def open_capture(path: Path) -> IO[bytes]:
    try:
        return path.open("wb")
    except OSError as error:
        raise InputError(f"cannot write the capture: {error.strerror}", path) from None


@contextlib.contextmanager
def capturing(layout: Layout, cable: int, output: IO[bytes]) -> Iterator[Capture]:
    """Writes both directions, from entering until leaving."""
    if shutil.which("tcpdump") is None:
        raise LiveError("a capture needs tcpdump: apt-get install tcpdump")
    end = layout.ends[cable][1]
    # We open the file, since AppArmor lets tcpdump write only some. As root it stays ours to clean up.
    options = ["-w", "-", "-Z", "root", "--packet-buffered", "--immediate-mode", "-s", "2048", "-B", "32768"]
    with subprocess.Popen(
        end.namespace.command(["tcpdump", "-i", end.interface, *options]),
        env=layout.claim.environment(),
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.PIPE,
        process_group=0,
    ) as tcpdump:
        capture = Capture(tcpdump)
        try:
            assert tcpdump.stderr is not None
            if b"listening on" not in (greeting := tcpdump.stderr.readline()):
                raise LiveError(f"tcpdump did not start: {greeting.decode(errors='replace').strip()}")
            yield capture
            time.sleep(FLUSH_S)
        finally:
            tcpdump.send_signal(signal.SIGTERM)
            last_words = tcpdump.communicate()[1].decode(errors="replace").strip().rpartition("\n")[2]
        if tcpdump.returncode > 0:
            capture.failure = last_words
