"""Capture files as a port's two directions, read and written by compiled code."""

import mmap
import struct
from pathlib import Path

import numpy as np

from ttp_native import libc
from ttp_native.jit import inline, kernel
from ttp_native.memory import Record, address_of, allocate, copy, load32, load_be32, store32
from ttp_switch.live.config import ConfigError

_FILE_HEADER_BYTES, _RECORD_HEADER_BYTES = 24, 16
_MICROSECOND_MAGIC, _NANOSECOND_MAGIC, _ETHERNET = 0xA1B2C3D4, 0xA1B23C4D, 1
_SNAP_BYTES = 1 << 17
_BUFFER_BYTES = 2 * _SNAP_BYTES
ENDED = np.iinfo(np.int64).max


class ReaderRecord(Record):
    """`time_ns`, `data` and `length` are those of the frame that is next; at the end `time_ns` is ENDED."""

    position: int
    end: int
    big_endian: bool
    tick_ns: int
    time_ns: int
    data: int
    length: int


class WriterRecord(Record):
    fd: int
    buffer: int
    used: int
    failed: bool


reader_at, writer_at = ReaderRecord.accessor(), WriterRecord.accessor()


class Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            with path.open("rb") as file:
                self._bytes = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
        except OSError as error:
            raise ConfigError(f"{path}: {error.strerror}") from None
        except ValueError:
            raise ConfigError(f"{path}: the file is empty; even a capture of nothing has a header") from None
        head = self._bytes[:_FILE_HEADER_BYTES].tobytes()
        big_endian = head.startswith(b"\xa1\xb2")
        magic = int.from_bytes(head[:4], "big" if big_endian else "little")
        if magic not in (_MICROSECOND_MAGIC, _NANOSECOND_MAGIC) or len(head) < _FILE_HEADER_BYTES:
            raise ConfigError(f"{path}: not a pcap file (convert pcapng with `editcap -F pcap`)")
        self._memory = allocate(ReaderRecord)
        self._memory["position"] = address_of(self._bytes) + _FILE_HEADER_BYTES
        self._memory["end"] = address_of(self._bytes) + len(self._bytes)
        self._memory["big_endian"] = big_endian
        self._memory["tick_ns"] = 1000 if magic == _MICROSECOND_MAGIC else 1
        self.address = address_of(self._memory)

    def problem(self) -> str | None:
        state = self._memory[0]
        if state["time_ns"] == ENDED and state["position"] != state["end"]:
            offset = state["position"] - address_of(self._bytes)
            return f"{self._path}: the frame at byte {offset} is cut off"
        return None


class Writer:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._file = path.open("wb", buffering=0)
            self._file.write(struct.pack("<IHHiIII", _MICROSECOND_MAGIC, 2, 4, 0, 0, _SNAP_BYTES, _ETHERNET))
        except OSError as error:
            raise ConfigError(f"{path}: {error.strerror}") from None
        self._buffer = allocate(np.uint8, _BUFFER_BYTES)
        self._memory = allocate(WriterRecord)
        self._memory["fd"], self._memory["buffer"] = self._file.fileno(), address_of(self._buffer)
        self.address = address_of(self._memory)

    def problem(self) -> str | None:
        return f"{self._path}: could not be written to its end" if self._memory[0]["failed"] else None

    def close(self) -> None:
        self._file.close()


@inline
def _word(reader: ReaderRecord, offset: int) -> int:
    return load_be32(reader.position + offset) if reader.big_endian else load32(reader.position + offset)


@kernel
def advance(reader: ReaderRecord) -> None:
    """Step to the next frame. A new reader stands before its first, with `length` 0."""
    left = reader.end - reader.position - _RECORD_HEADER_BYTES
    if left < 0 or _word(reader, 8) > left:
        reader.time_ns = ENDED
        return
    reader.time_ns = _word(reader, 0) * 1_000_000_000 + _word(reader, 4) * reader.tick_ns
    reader.data, reader.length = reader.position + _RECORD_HEADER_BYTES, _word(reader, 8)
    reader.position = reader.data + reader.length


@kernel
def flush(writer: WriterRecord) -> None:
    done = 0
    while done < writer.used and not writer.failed:
        written = libc.write(writer.fd, writer.buffer + done, writer.used - done)
        writer.failed = written <= 0
        done += written
    writer.used = 0


@kernel
def append(writer: WriterRecord, data: int, length: int, time_us: int) -> None:
    stored = min(length, _SNAP_BYTES)
    if writer.used + _RECORD_HEADER_BYTES + stored > _BUFFER_BYTES:
        flush(writer)
    start = writer.buffer + writer.used
    store32(start, time_us // 1_000_000)
    store32(start + 4, time_us % 1_000_000)
    store32(start + 8, stored)
    store32(start + 12, length)
    copy(start + _RECORD_HEADER_BYTES, data, stored)
    writer.used += _RECORD_HEADER_BYTES + stored
