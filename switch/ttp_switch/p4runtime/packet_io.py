"""Packet-in and packet-out: metadata on the controller's side, a header on the CPU port's."""

from functools import lru_cache

from ttp_p4runtime import p4i, p4r
from ttp_switch.p4runtime.errors import invalid
from ttp_switch.p4runtime.values import checked_bits, from_bytes, to_bytes


class ControllerHeader:
    """The layout of one `@controller_header`. A program without it gets an empty one."""

    def __init__(self, p4info: p4i.P4Info, name: str) -> None:
        headers = [header for header in p4info.controller_packet_metadata if header.preamble.name == name]
        fields = headers[0].metadata if headers else []
        self._size = (sum(checked_bits(field.bitwidth, field.name) for field in fields) + 7) // 8
        self._fields: dict[int, tuple[str, int, int]] = {}
        shift = self._size * 8
        for field in fields:
            shift -= field.bitwidth
            self._fields[field.id] = (field.name, field.bitwidth, shift)
        # Headers repeat, and copying a message is several times quicker than filling one.
        self._metadata = lru_cache(1024)(self._read_metadata)

    def frame(self, packet: p4r.PacketOut) -> bytes:
        """Fields that are left out are zero, as on BMv2, where clients rely on it for padding."""
        header = 0
        missing = dict(self._fields)
        for metadata in packet.metadata:
            if metadata.metadata_id not in missing:
                raise invalid(f"packet-out metadata {metadata.metadata_id} is unknown or repeated")
            name, bits, shift = missing.pop(metadata.metadata_id)
            header |= from_bytes(metadata.value, bits, name) << shift
        return header.to_bytes(self._size) + packet.payload

    def packet(self, frame: bytes) -> p4r.PacketIn:
        if len(frame) < self._size:
            raise invalid(f"a frame of {len(frame)} bytes is shorter than the packet-in header")
        packet = p4r.PacketIn()
        packet.CopyFrom(self._metadata(frame[: self._size]))
        packet.payload = frame[self._size :]
        return packet

    def _read_metadata(self, data: bytes) -> p4r.PacketIn:
        header, packet = int.from_bytes(data), p4r.PacketIn()
        for number, (_, bits, shift) in self._fields.items():
            packet.metadata.add(metadata_id=number, value=to_bytes(header >> shift & ((1 << bits) - 1)))
        return packet
