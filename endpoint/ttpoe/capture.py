"""Reads pcap and pcapng files as a stream, and says exactly where a damaged one goes wrong."""

import gzip
import struct
import zlib
from collections.abc import Iterator
from io import BufferedIOBase, BufferedReader
from typing import NamedTuple, Self

MAX_RECORD_BYTES = 1 << 24

_ETHERNET, _COOKED, _COOKED_V2 = 1, 113, 276
_MAC_BYTES = 6
_GZIP = b"\x1f\x8b"
#: The byte order, and the ticks in a second.
_PCAP_MAGICS = {
    b"\xd4\xc3\xb2\xa1": ("<", 10**6),
    b"\xa1\xb2\xc3\xd4": (">", 10**6),
    b"\x4d\x3c\xb2\xa1": ("<", 10**9),
    b"\xa1\xb2\x3c\x4d": (">", 10**9),
}
_SECTION = b"\x0a\x0d\x0d\x0a"
_SECTION_ORDERS = {b"\x4d\x3c\x2b\x1a": "<", b"\x1a\x2b\x3c\x4d": ">"}
_INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, _ENHANCED_PACKET = 1, 2, 3, 6
_RESOLUTION_OPTION, _OFFSET_OPTION = 9, 14

#: The time in seconds, the Ethernet frame as far as it was captured, and its whole length.
Frame = tuple[float, bytes, int]


class CaptureError(ValueError):
    """A file that is not a whole capture of Ethernet frames."""


class CookedFrame(bytes):
    """A frame from Linux's `any` interface, which records no destination. Zeros hold its place."""

    has_source: bool

    def __new__(cls, source: bytes, source_bytes: int, rest: bytes) -> Self:
        frame = super().__new__(cls, bytes(_MAC_BYTES) + source + rest)
        frame.has_source = source_bytes == _MAC_BYTES  # a tunnel's frames have no MAC address at all
        return frame


class _Interface(NamedTuple):
    link_type: int
    ticks_per_s: int
    offset_s: int


def read_frames(stream: BufferedReader, name: str) -> Iterator[Frame]:
    """The frames of a capture, which may be compressed with gzip. Those before any damage are given."""
    count = 0
    try:
        source = gzip.GzipFile(fileobj=stream) if stream.peek(2).startswith(_GZIP) else stream
        magic = source.read(4)
        if magic != _SECTION and magic not in _PCAP_MAGICS:
            raise CaptureError("this is not a pcap or pcapng file" if magic else "the file is empty")
        for frame in _pcapng(source) if magic == _SECTION else _pcap(source, *_PCAP_MAGICS[magic]):
            yield frame
            count += 1
    except (CaptureError, EOFError, OSError, struct.error, zlib.error) as error:
        cause = "a block is too short for its fields" if isinstance(error, struct.error) else error
        raise CaptureError(f"{name}: {f'after frame {count}: ' if count else ''}{cause}") from None


def _take(source: BufferedIOBase, size: int) -> bytes:
    if not 0 <= size <= MAX_RECORD_BYTES:
        raise CaptureError(f"the file is damaged: a record claims {size} bytes")
    data = source.read(size)
    if len(data) < size:
        raise CaptureError("the file is cut off")
    return data


def _as_ethernet(link_type: int, time_s: float, data: bytes, length: int) -> Frame:
    if link_type == _ETHERNET:
        return time_s, data, length
    if link_type == _COOKED:
        return time_s, CookedFrame(data[6:12], int.from_bytes(data[4:6]), data[14:]), length - 2
    if link_type == _COOKED_V2:
        return time_s, CookedFrame(data[12:18], int.from_bytes(data[11:12]), data[:2] + data[20:]), length - 6
    raise CaptureError(f"link type {link_type} is not Ethernet")


def _pcap(source: BufferedIOBase, order: str, ticks_per_s: int) -> Iterator[Frame]:
    link_type = struct.unpack(order + "16xI", _take(source, 20))[0] & 0xFFFF
    record = struct.Struct(order + "IIII")
    while head := source.read(record.size):
        if len(head) < record.size:
            raise CaptureError("the file is cut off")
        seconds, ticks, size, length = record.unpack(head)
        yield _as_ethernet(link_type, seconds + ticks / ticks_per_s, _take(source, size), length)


def _blocks(source: BufferedIOBase) -> Iterator[tuple[bytes, str, bytes]]:
    """Each block's type as it is in the file, the byte order, and its body."""
    kind, order = _SECTION, ""
    while kind:
        head = _take(source, 8)
        if kind == _SECTION:
            order = _SECTION_ORDERS.get(head[4:], "")
            if not order:
                raise CaptureError("the file is damaged: a section has no byte order")
        rest = head[4:] + _take(source, struct.unpack_from(order + "I", head)[0] - 12)
        if rest[-4:] != head[:4]:
            raise CaptureError("the file is damaged: a block's two lengths differ")
        yield kind, order, rest[:-4]
        kind = source.read(4)


def _interface(order: str, body: bytes) -> _Interface:
    ticks_per_s, offset_s, position = 10**6, 0, 8
    while position + 4 <= len(body):
        code, size = struct.unpack_from(order + "HH", body, position)
        if code == _RESOLUTION_OPTION:
            (power,) = struct.unpack_from("B", body, position + 4)
            ticks_per_s = 2 ** (power & 0x7F) if power & 0x80 else 10**power
        elif code == _OFFSET_OPTION:
            (offset_s,) = struct.unpack_from(order + "q", body, position + 4)
        position += 4 + size + -size % 4
    return _Interface(struct.unpack_from(order + "H", body)[0], ticks_per_s, offset_s)


def _pcapng(source: BufferedIOBase) -> Iterator[Frame]:
    interfaces: list[_Interface] = []
    for raw_kind, order, body in _blocks(source):
        (kind,) = struct.unpack(order + "I", raw_kind)
        if kind in (_ENHANCED_PACKET, _OLD_PACKET):
            layout = "IIIII" if kind == _ENHANCED_PACKET else "H2xIIII"
            index, high, low, size, length = struct.unpack_from(order + layout, body)
            data, ticks = body[20 : 20 + size], high << 32 | low
        elif kind == _SIMPLE_PACKET:
            (length,) = struct.unpack_from(order + "I", body)
            index, data, ticks = 0, body[4 : 4 + length], 0
        else:
            if raw_kind == _SECTION:
                interfaces = []
            elif kind == _INTERFACE:
                interfaces.append(_interface(order, body))
            continue
        if index >= len(interfaces):
            raise CaptureError(f"the file is damaged: interface {index} was never described")
        link_type, ticks_per_s, offset_s = interfaces[index]
        yield _as_ethernet(link_type, offset_s + ticks / ticks_per_s, data, length)
