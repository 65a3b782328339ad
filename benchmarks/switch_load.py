"""A sender and a bare relay for the switch's benchmark. Python acts only once a batch."""

import ctypes
import itertools
import socket
import struct
import subprocess
import threading
import time

import numpy as np

from ttp_native.libc import IoVec, MmsgHdr
from ttp_native.memory import address_of

BATCH = 64
_SLOT_BYTES = 2048
_ETH_P_ALL, _MSG_WAITFORONE, _SO_RCVBUFFORCE = 3, 0x10000, 33
_libc = ctypes.CDLL(None)


class _Batch:
    def __init__(self, frames: list[bytes]) -> None:
        self._bytes = np.frombuffer(bytearray().join(f.ljust(_SLOT_BYTES, b"\0") for f in frames), np.uint8)
        vectors, messages = np.zeros(len(frames), IoVec), np.zeros(len(frames), MmsgHdr)
        vectors["base"] = address_of(self._bytes) + np.arange(len(frames)) * _SLOT_BYTES
        vectors["size"] = [len(frame) for frame in frames]
        messages["vector"] = address_of(vectors) + np.arange(len(frames)) * IoVec.itemsize
        messages["vector_size"] = 1
        self.sizes, self.received_sizes = vectors["size"], messages["transferred"]
        self.pointer = ctypes.c_void_p(address_of(messages))


def _open(interface: str, protocol: int) -> socket.socket:
    opened = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    opened.bind((interface, protocol))
    return opened


def offer(interface: str, frames: list[bytes], rate_fps: float, seconds: float) -> None:
    """Send the frames round and round."""
    batches = [_Batch(frames[start : start + BATCH]) for start in range(0, len(frames) - BATCH + 1, BATCH)]
    with _open(interface, 0) as sender:
        began_s = time.monotonic()
        for number, batch in enumerate(itertools.cycle(batches)):
            elapsed_s = time.monotonic() - began_s
            if elapsed_s >= seconds:
                return
            if (early_s := number * BATCH / rate_fps - elapsed_s) > 0:
                time.sleep(early_s)
            _libc.sendmmsg(sender.fileno(), batch.pointer, BATCH, 0)


class BareRelay:
    """Makes two veths in the present namespace, and copies frames from one to the other, unread."""

    entry, exit = "entry", "exit"

    def __init__(self) -> None:
        for outer in (self.entry, self.exit):
            commands = [f"link add {outer} type veth peer name {outer}-in"]
            commands += [f"link set {end} up" for end in (outer, f"{outer}-in")]
            subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)
        self._source, self._sink = _open(f"{self.entry}-in", _ETH_P_ALL), _open(f"{self.exit}-in", 0)
        self._source.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 8 << 20)
        self._source.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("qq", 0, 100_000))
        self._running = True
        self._thread = threading.Thread(target=self._relay)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._running = False
        self._thread.join()
        self._source.close()
        self._sink.close()

    def _relay(self) -> None:
        batch = _Batch([b""] * 4 * BATCH)
        while self._running:
            batch.sizes[:] = _SLOT_BYTES
            count = _libc.recvmmsg(
                self._source.fileno(), batch.pointer, len(batch.sizes), _MSG_WAITFORONE, None
            )
            batch.sizes[:] = batch.received_sizes
            _libc.sendmmsg(self._sink.fileno(), batch.pointer, max(count, 0), 0)
