"""Headers to bytes and back, in both framings, and the queue of frames that carry no data."""

from ttp_native.jit import inline, kernel
from ttp_native.memory import (
    load8,
    load_be16,
    load_be32,
    load_be64,
    store8,
    store64,
    store_be16,
    store_be32,
    store_be64,
)
from ttpoe.core.records import DIRECT, ID_MASK, Header, Link, Nic, header_at
from ttpoe.wire import (
    ETHERNET_BYTES,
    ETHERTYPE,
    HAS_CHUNK,
    HEADER_BYTES,
    MIN_FRAME_BYTES,
    OFFER_BYTES,
    ON_LANE,
    SHIM_BYTES,
    SIGNATURE,
    TRANSPORT_BYTES,
    TYPE_BYTES,
    UDP_PORT,
    VC_COUNT,
    Opcode,
)

_IPV4 = 0x0800
_UDP = 17
_DONT_FRAGMENT = 0x4000
_FRAGMENTED = 0x3FFF
_TTL = 64
_GATEWAY_AT, _GATEWAY_BIT = ETHERNET_BYTES + 1, 0x80
_NODE_MASK = 0xFFFFFF
_MAC_MASK = 0xFFFFFFFFFFFF
# UDP's header is as long as the shim, and the length in either counts it and all that follows.
_SHIM_AND_TRANSPORT = SHIM_BYTES + TRANSPORT_BYTES


@inline
def id_distance(later: int, earlier: int) -> int:
    """How far one 32-bit number is past another; negative if it is before it."""
    return (((later & ID_MASK) - (earlier & ID_MASK) + (1 << 31)) & ID_MASK) - (1 << 31)


@kernel
def _ip_sum(address: int, size: int) -> int:
    total = 0
    for offset in range(0, size, 2):
        total += load_be16(address + offset)
    total = (total & 0xFFFF) + (total >> 16)
    return (total + (total >> 16)) & 0xFFFF


@kernel
def _find_udp(nic: Nic, frame: int, length: int) -> int:
    """The offset of UDP in a whole and sound TTP datagram for this NIC; else 0."""
    ip = frame + ETHERNET_BYTES
    size = (load8(ip) & 15) * 4
    udp = ETHERNET_BYTES + size
    sound = (
        nic.ip != 0
        and load8(ip) >> 4 == 4
        and size >= TYPE_BYTES
        and udp + _SHIM_AND_TRANSPORT <= length
        and load_be16(ip + 6) & _FRAGMENTED == 0
        and load8(ip + 9) == _UDP
        and load_be32(ip + 12) != 0
        and load_be32(ip + 16) == nic.ip
        and load_be16(frame + udp + 2) == UDP_PORT
        and _ip_sum(ip, size) == 0xFFFF
    )
    return udp if sound else 0


@kernel
def _decode_offer(header: Header, transport: int, end: int) -> None:
    offer = transport + TRANSPORT_BYTES
    word = load_be64(offer) if header.signed and header.size == 0 and offer + OFFER_BYTES <= end else 0
    header.session, header.lanes, header.payload_bytes = word >> 32, word >> 24, word
    header.extension = load8(transport + 9)


@inline
def decode(nic: Nic, frame: int, length: int) -> bool:
    """Fill `nic.header` from a frame. False if it is not well-formed TTP for this NIC."""
    if length < MIN_FRAME_BYTES or (load_be64(frame) >> 16) & _MAC_MASK != nic.mac:
        return False
    header = nic.header
    ethertype = load_be16(frame + 12)
    header.gateway_node = DIRECT
    if ethertype == ETHERTYPE:
        shim = ETHERNET_BYTES + TYPE_BYTES
        size = load_be16(frame + shim + 6)
        header.ip = 0
        if load8(frame + _GATEWAY_AT) & _GATEWAY_BIT:
            node = load_be32(frame + shim) >> 8
            header.gateway_node = DIRECT if node == load_be32(frame + 8) & _NODE_MASK else node
    else:
        shim = _find_udp(nic, frame, length) if ethertype == _IPV4 else 0
        if shim == 0:
            return False
        size = load_be16(frame + shim + 4)
        header.ip = load_be32(frame + ETHERNET_BYTES + 12)
    if size < _SHIM_AND_TRANSPORT or shim + size > length:
        return False
    transport = frame + shim + SHIM_BYTES
    header.mac = load_be64(frame + 4) & _MAC_MASK
    header.size = size - _SHIM_AND_TRANSPORT
    header.payload_offset = shim + _SHIM_AND_TRANSPORT
    header.signed = load_be32(transport + 2) == SIGNATURE
    bits, vc = load8(transport) if header.signed else 0, load8(transport + 1)
    header.opcode, header.is_chunk = load8(transport) & 0x3F, bits & HAS_CHUNK != 0
    header.vc, header.lane = (vc & 3, 1 + (vc >> 2)) if bits & ON_LANE else (vc, 0)
    header.congestion = load8(transport + 6)
    header.reserved = load_be16(transport + 7)
    header.txid = load_be32(transport + 10)
    header.rxid = load_be32(transport + 14)
    if header.opcode <= Opcode.OPEN_ACK.value:
        _decode_offer(header, transport, frame + length)
    is_known = header.opcode <= Opcode.NACK_NOLINK.value or (
        header.opcode == Opcode.CHECK.value and header.lane != 0
    )
    return header.vc < VC_COUNT and is_known


@kernel
def _encode_ip(nic: Nic, header: Header, frame: int, length: int) -> None:
    ip = frame + ETHERNET_BYTES
    store_be16(frame + 12, _IPV4)
    store_be32(ip, 0x4500 << 16 | length - ETHERNET_BYTES)  # with the padding, as Tesla's module has it
    store_be32(ip + 4, _DONT_FRAGMENT)
    store_be32(ip + 8, _TTL << 24 | _UDP << 16)
    store_be32(ip + 12, nic.ip)
    store_be32(ip + 16, header.ip)
    store_be16(ip + 10, _ip_sum(ip, TYPE_BYTES) ^ 0xFFFF)
    store_be32(ip + 20, UDP_PORT << 16 | UDP_PORT)
    store_be32(ip + 24, (_SHIM_AND_TRANSPORT + header.size) << 16)


@inline
def encode(nic: Nic, header: Header, frame: int) -> int:
    """Write a frame's headers and padding, and give its length."""
    size = header.size & 0xFFFF
    length = max(MIN_FRAME_BYTES, HEADER_BYTES + size + (OFFER_BYTES if header.payload_bytes else 0))
    store_be64(frame, header.mac << 16 | nic.mac >> 32)
    store_be32(frame + 8, nic.mac)
    shim = frame + ETHERNET_BYTES + TYPE_BYTES
    if header.ip != 0:
        _encode_ip(nic, header, frame, length)
    else:
        store_be32(frame + 12, ETHERTYPE << 16 | (TYPE_BYTES // 4) << 8)
        store_be16(frame + 16, TYPE_BYTES + _SHIM_AND_TRANSPORT + size)
        store64(frame + 18, 0)
        store64(frame + 26, 0)
        nodes = (nic.mac & _NODE_MASK) << 24 | header.mac & _NODE_MASK
        store_be64(shim, nodes << 16 | _SHIM_AND_TRANSPORT + size)
    transport = shim + SHIM_BYTES
    bits = (ON_LANE if header.lane else 0) | (HAS_CHUNK if header.is_chunk else 0)
    store_be16(transport, (bits + header.opcode) * 256 + max(header.lane - 1, 0) * 4 + header.vc)
    store_be32(transport + 2, SIGNATURE)
    store_be32(transport + 6, header.congestion * (1 << 24) + header.reserved * 256 + header.extension)
    store_be32(transport + 10, header.txid)
    store_be32(transport + 14, header.rxid)
    store_be32(frame + HEADER_BYTES, header.session)
    nic.written_bytes = MIN_FRAME_BYTES
    if header.payload_bytes:
        store_be32(frame + HEADER_BYTES + 4, header.lanes * (1 << 24) + header.payload_bytes)
        nic.written_bytes = length
    return length


@inline
def send_reply(nic: Nic, frame: int) -> int:
    """Write the oldest queued frame, and give its length."""
    header = header_at(nic.replies, nic.reply_first)
    length = encode(nic, header, frame)
    if header.gateway_node != DIRECT:
        store8(frame + _GATEWAY_AT, _GATEWAY_BIT)
        shim = frame + ETHERNET_BYTES + TYPE_BYTES
        store_be32(shim + 2, (nic.mac & 0xFF) << 24 | header.gateway_node)
    _drop_oldest_reply(nic)
    return length


@inline
def _drop_oldest_reply(nic: Nic) -> None:
    nic.reply_count -= 1
    # Starting over whenever the ring is empty keeps it within one cache line.
    nic.reply_first = (nic.reply_first + 1) & nic.reply_mask if nic.reply_count else 0


@kernel
def _queue(nic: Nic, mac: int, ip: int, vc: int, lane: int, opcode: int, txid: int, rxid: int) -> Header:
    if nic.reply_count > nic.reply_mask:
        _drop_oldest_reply(nic)  # to the peer, one more lost frame
    slot = (nic.reply_first + nic.reply_count) & nic.reply_mask
    nic.reply_count += 1
    header = header_at(nic.replies, slot)
    header.mac, header.ip, header.vc = mac, ip, vc
    header.opcode, header.txid, header.rxid = opcode, txid, rxid
    header.size, header.congestion, header.reserved, header.extension = 0, 0, 0, 0
    header.gateway_node, header.lane, header.is_chunk, header.session = DIRECT, lane, False, 0
    header.lanes, header.payload_bytes = 0, 0
    return header


@inline
def answer(nic: Nic, opcode: Opcode, txid: int, rxid: int) -> Header:
    """Queue a frame for the sender of the one in hand."""
    header = nic.header
    return _queue(
        nic, header.mac, header.ip, header.vc, header.lane, opcode.value, txid & ID_MASK, rxid & ID_MASK
    )


@inline
def tell(nic: Nic, link: Link, opcode: Opcode, txid: int, rxid: int) -> Header:
    """Queue a frame for a link's peer."""
    return _queue(
        nic, link.peer_mac, link.peer_ip, link.vc, link.lane, opcode.value, txid & ID_MASK, rxid & ID_MASK
    )
