"""The endpoint's costs: `python -m benchmarks.endpoint`. Times are processor time, with compiled code loaded.

`decode` is compared with tshark, which must be installed, running our dissector.
"""

import asyncio
import resource
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

import numpy as np

from ttp_native.jit import entry_point
from ttp_native.memory import address_of, allocate, load_be32
from ttpoe.core import api
from ttpoe.core.records import Message, message_at, nic_at
from ttpoe.live import Endpoint
from ttpoe.nic import Nic
from ttpoe.settings import Settings
from ttpoe.wire import FULL_FRAME_BITS, node_mac

ROOT = Path(__file__).parents[1]
FRAMES = 2_000_000
_MESSAGE_BYTES = Message.itemsize


@entry_point
def _exchange(sender: int, messages: int, count: int, frame: int, frames: int) -> None:
    """One NIC sends to many over cables without delay. Each message's tag is the NIC that it goes to."""
    now_ps, first_mac = 1, nic_at(message_at(messages).tag).mac
    for index in range(count):
        link = api.open_link(sender, first_mac + index, 0, 2, now_ps)
        api.send(link, messages + index * _MESSAGE_BYTES, now_ps)
    for _ in range(frames):
        now_ps = max(now_ps, api.next_time(sender))
        length = api.transmit(sender, frame, now_ps)
        peer = message_at(messages + ((load_be32(frame + 2) - first_mac) & 0xFFFFFF) * _MESSAGE_BYTES).tag
        api.receive(peer, frame, length, now_ps)
        api.receive(sender, frame, api.transmit(peer, frame, now_ps), now_ps)


def nic_ns(links: int, frames: int = FRAMES) -> float:
    """For one PAYLOAD and its ACK, each sent and received."""
    sender = Nic(Settings(100e9, 12_600, max_links=links), node_mac(1))
    peers = [Nic(Settings(100e9, 12_600, max_links=1), node_mac(2 + index)) for index in range(links)]
    messages, frame = allocate(Message, links), allocate(np.uint8, 64)
    messages["size"], messages["tag"] = 1 << 40, [peer.address for peer in peers]
    start = time.process_time()
    _exchange(sender.address, address_of(messages), links, address_of(frame), frames)
    elapsed = time.process_time() - start
    return elapsed * 1e9 / (sender.totals().acked_bytes / 1024)


async def live(hosts: int, frames_per_s: int, duration_s: int = 3) -> tuple[float, float]:
    """Hosts on socket pairs, all sending. Gives the share of a core, and of the rate asked for."""
    settings = Settings(frames_per_s * FULL_FRAME_BITS, 5e6, 64, counting="packets", min_timeout_s=0.05)
    data = np.ones(frames_per_s * duration_s * 1024, np.uint8)
    target = np.ones_like(data)
    async with AsyncExitStack() as stack:
        links = []
        for _ in range(hosts // 2):
            ends = enumerate(socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM), 1)
            a, b = [await stack.enter_async_context(Endpoint(s, settings, mac=node_mac(n))) for n, s in ends]
            links += [await a.connect(b.mac), await b.accept()]
        start = time.process_time()
        sends = [link.send(data) for link in links]
        await asyncio.gather(*(link.receive_into(target) for link in links))
        longest_s = max(sent.end_s - sent.start_s for sent in await asyncio.gather(*sends))
        return (time.process_time() - start) / longest_s, duration_s / longest_s


def _command_s(command: list[str]) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def decode_s(copies: int) -> tuple[float, float]:
    """Our time and tshark's, to print the same fields of many copies of a capture."""
    capture = (ROOT / "tests/endpoint/captures/basic-vc2.pcap").read_bytes()
    with tempfile.NamedTemporaryFile(suffix=".pcap") as file:
        file.write(capture + capture[24:] * (copies - 1))
        file.flush()
        ours = [str(Path(sys.executable).with_name("ttpfabric")), "decode", "--json", file.name]
        tshark = ["tshark", "-n", "-X", f"lua_script:{ROOT}/wireshark/ttpoe.lua", "-r", file.name, "-Tfields"]
        keys = ("opcode", "vc", "txid", "rxid", "src_node", "dst_node", "payload_len")
        return _command_s(ours), _command_s(tshark + [f"-ettpoe.{key}" for key in keys])


def main() -> None:
    nic_ns(1, 10)
    for links in (1, 127, 1023):
        print(f"NIC, {links} links: {nic_ns(links):.0f} ns for a PAYLOAD and its ACK at both ends")
    for frames_per_s in (200, 2000, 5000):
        core, rate = asyncio.run(live(16, frames_per_s))
        print(f"16 live hosts at {frames_per_s} frames/s each: {core:.0%} of a core, {rate:.1%} of that rate")
    for copies in (1, 10_000):
        ours_s, tshark_s = decode_s(copies)
        print(f"decode, {17 * copies} frames: {ours_s:.2f} s, {tshark_s / ours_s:.1f} x as fast as tshark")


if __name__ == "__main__":
    main()
