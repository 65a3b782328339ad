"""Frames to plain values and lines of text. Scapy would do it too, but far too slowly for a big capture."""

import contextlib
import socket
import struct
from functools import lru_cache
from typing import Any

from ttpoe import extensions, fabric, wire
from ttpoe.capture import CookedFrame
from ttpoe.wire import Opcode

Fields = dict[str, Any]

_IPV4 = 0x0800
_VLAN_TYPES = (0x8100, 0x88A8)
_UDP = 17
_FRAGMENT_OFFSET = 0x1FFF
_TYPE_AND_SHIM = struct.Struct("!20xHBHBH")
_IP = struct.Struct("!B5xHxB2x4s4s")
_UDP_HEADER = struct.Struct("!HHH2x")
_TRANSPORT = struct.Struct("!BBIBHxII")
_SHORT = struct.Struct("!H")
_TAG_BYTES = fabric.size(fabric.TAG)
#: A cable's frames repeat few tags and routes.
_REMEMBERED = 4096
_OPCODES = [Opcode(number).name if number in list(Opcode) else "INVALID" for number in range(64)]
_KINDS = [kind.name for kind in fabric.Kind] + ["INVALID"] * (16 - len(fabric.Kind))
#: Every frame has these keys, so that scripts need not ask what kind it is.
_ALWAYS = dict.fromkeys(("opcode", "vc", "lane", "txid", "rxid", "src_node", "dst_node", "payload_len"))


def decode_frame(frame: bytes) -> Fields | None:
    """The fields of a frame that has TTPoE, the fabric's tag or a report; None for any other."""
    fields: Fields = _ALWAYS.copy()
    try:
        _ethernet(frame, 0, fields)
    except struct.error:
        fields["error"] = "cut off inside a header"
    return fields if "protocol" in fields else None


def _unpack(layout: fabric.Layout, frame: bytes, offset: int) -> tuple[Fields, int]:
    return fabric.unpack(layout, frame, offset), offset + fabric.size(layout)


def _ethernet(frame: bytes, offset: int, fields: Fields) -> None:
    fields["src"] = frame[offset + 6 : offset + 12].hex(":")
    fields["dst"] = frame[offset : offset + 6].hex(":")
    if not offset and isinstance(frame, CookedFrame):
        fields["src"], fields["dst"] = fields["src"] if frame.has_source else None, None
    (ether_type,) = _SHORT.unpack_from(frame, offset + 12)
    offset += wire.ETHERNET_BYTES
    while ether_type in _VLAN_TYPES:
        (ether_type,) = _SHORT.unpack_from(frame, offset + 2)
        offset += 4
    if ether_type == fabric.TAG_ETHERTYPE:
        fields.setdefault("protocol", "tag")
        ether_type, offset = _tag(frame, offset, fields)
    if ether_type == wire.ETHERTYPE:
        _name_ttp(fields)
        src_high, src_low, dst_high, dst_low, length = _TYPE_AND_SHIM.unpack_from(frame, offset)
        fields["src_node"], fields["dst_node"] = src_high << 8 | src_low, dst_high << 8 | dst_low
        _transport(frame, offset + _TYPE_AND_SHIM.size, length, fields)
    elif ether_type == _IPV4:
        _ipv4(frame, offset, fields)


def _name_ttp(fields: Fields) -> None:
    if "report" not in fields:
        fields["protocol"] = "ttp"


def _tag(frame: bytes, offset: int, fields: Fields) -> tuple[int, int]:
    tag = fields["tag"] = _tag_fields(bytes(frame[offset : offset + _TAG_BYTES])).copy()
    tag["route"] = list(tag["route"])
    offset += _TAG_BYTES
    if tag["has_number"]:
        path, offset = _unpack(fabric.PATH, frame, offset)
        tag.update(path)
    if tag["has_int"]:
        header, stack = _unpack(fabric.INT_MD, frame, offset)
        offset += 1 + 4 * max(header["words"], fabric.INT_MD_WORDS)
        fields["int"], end = header, offset
        if fabric.has_link_bytes(header["domain"], header["domain_instructions"]) and end > stack:
            end -= 4
            (header["link_bytes"],) = struct.unpack_from("!I", frame, end)
        if (header["instructions"], header["hop_words"]) == (fabric.INT_INSTRUCTIONS, fabric.INT_HOP_WORDS):
            size = 4 * fabric.INT_HOP_WORDS
            header["hops"] = [
                fabric.unpack(fabric.INT_HOP, frame, at) for at in range(stack, end - size + 1, size)
            ]
    return tag["ether_type"], offset


@lru_cache(_REMEMBERED)
def _tag_fields(data: bytes) -> Fields:
    tag, _ = _unpack(fabric.TAG, data, 0)
    return tag | {"kind": _KINDS[tag["kind"]], "route": tag["route"].to_bytes(fabric.ROUTE_BYTES, "little")}


def _ipv4(frame: bytes, offset: int, fields: Fields) -> None:
    first, fragment, protocol, source, destination = _IP.unpack_from(frame, offset)
    if protocol != _UDP or fragment & _FRAGMENT_OFFSET:
        return
    offset += 4 * (first & 15)
    _, port, length = _UDP_HEADER.unpack_from(frame, offset)
    offset += _UDP_HEADER.size
    if port == wire.UDP_PORT:
        _name_ttp(fields)
        fields["src_ip"], fields["dst_ip"] = socket.inet_ntoa(source), socket.inet_ntoa(destination)
        _transport(frame, offset, length, fields)
    elif port == fabric.REPORT_UDP_PORT and "report" not in fields:
        fields["protocol"] = "report"
        report, offset = _unpack(fabric.REPORT, frame, offset)
        fields["report"] = report
        if (report["report_type"], report["inner_type"]) == (
            fabric.REPORT_INNER_ONLY,
            fabric.REPORT_INNER_ETHERNET,
        ):
            _ethernet(frame, offset, fields)


def _transport(frame: bytes, offset: int, length: int, fields: Fields) -> None:
    opcode, vc, signature, congestion, reserved, txid, rxid = _TRANSPORT.unpack_from(frame, offset)
    vc, lane = extensions.vc_and_lane(opcode, vc, signature)
    fields["opcode"], fields["txid"], fields["rxid"] = _OPCODES[opcode & 63], txid, rxid
    fields["vc"], fields["lane"] = vc, lane or None
    fields["signed"], fields["congestion"], fields["reserved"] = (
        signature == wire.SIGNATURE,
        congestion,
        reserved,
    )
    size = length - wire.SHIM_BYTES - wire.TRANSPORT_BYTES
    fields["payload_len"] = max(size, 0)
    if size < 0:
        fields["error"] = f"length {length} is less than the headers'"
    if fields["signed"]:
        with contextlib.suppress(struct.error):  # a report, or a short capture, ends before these
            _extensions(frame, offset + wire.TRANSPORT_BYTES, opcode, size, fields)


def _extensions(frame: bytes, offset: int, opcode: int, size: int, fields: Fields) -> None:
    if opcode & wire.HAS_CHUNK and size >= wire.CHUNK_BYTES:
        chunk, offset = _unpack(extensions.CHUNK, frame, offset)
        flags = chunk["flags"]
        chunk["flags"] = [name for bit, name in enumerate(extensions.CHUNK_FLAGS) if flags >> bit & 1]
        fields["chunk"] = chunk
        if flags & wire.LONG and size >= wire.LONG_CHUNK_BYTES:
            chunk.update(_unpack(extensions.WRITE, frame, offset)[0])
    elif opcode & 63 <= Opcode.OPEN_ACK and size == 0:
        offer, _ = _unpack(extensions.OFFER, frame, offset)
        if offer["payload_bytes"]:
            fields["offer"] = offer


@lru_cache(_REMEMBERED)
def _dotted(*ports: int) -> str:
    return ".".join(map(str, ports))


def _node(number: int | None) -> str:
    """What stands for a MAC address that the capture lacks."""
    return "?" if number is None else f"node {number:06x}"


def describe(fields: Fields) -> str:
    """One line for a person."""
    source = fields.get("src_ip") or fields["src"] or _node(fields["src_node"])
    line = f"{source} > {fields.get('dst_ip') or fields['dst'] or _node(fields['dst_node'])}"
    if fields["opcode"]:
        lane = f" lane={fields['lane']}" if fields["lane"] else ""
        line += f" {fields['opcode']:<11} vc={fields['vc']}{lane} txid={fields['txid']} rxid={fields['rxid']}"
        if fields["payload_len"]:
            line += f" len={fields['payload_len']}"
        # From another endpoint, all bits but the one that switches set may be garbage.
        if bits := fields["congestion"] & (0xFF if fields["signed"] else wire.MARKED):
            line += "".join(f" {name}" for bit, name in wire.CONGESTION_NAMES.items() if bits & bit)
    if offer := fields.get("offer"):
        line += f" | offer lanes={offer['lanes']} payload={offer['payload_bytes']}"
    if chunk := fields.get("chunk"):
        line += f" | chunk {chunk['index']} slot={chunk['slot']} generation={chunk['generation']}"
        line += "".join(f" {name}" for name in chunk["flags"])
        if "size" in chunk:
            line += f" start={chunk['start']} size={chunk['size']}"
    if report := fields.get("report"):
        line += f" | report {report['sequence']} from node {report['node']}"
    if tag := fields.get("tag"):
        line += f" | tag {tag['kind']} route={_dotted(*tag['route'])}"
    if header := fields.get("int"):
        hops = (
            f"node {hop['node']} port {hop['ingress_port']}>{hop['egress_port']} "
            f"queue {hop['queue_frames']} {hop['latency_us']}us"
            for hop in reversed(header.get("hops", ()))
        )
        line += f" | INT {', '.join(hops)}"
    return f"{line} | {fields['error']}" if "error" in fields else line
