"""Remote writes and reads in the asyncio API, over socket pairs."""

import asyncio
import re
import runpy
import time
from contextlib import asynccontextmanager
from dataclasses import replace

import numpy as np
import pytest

from tests.endpoint.test_live import DATA, SETTINGS, A, B, cable, hosts, run
from ttpoe.core.records import ARRIVAL_SLOTS, Failure
from ttpoe.decode import decode_frame
from ttpoe.layers import ttp_frame
from ttpoe.live import Endpoint, LinkError, WriteState
from ttpoe.wire import FULL_FRAME_BITS, Opcode

SLOW = {"rate_bps": 500 * FULL_FRAME_BITS}


@asynccontextmanager
async def offered(buffer, **changes):
    """A's link with B, B's region, and what B has heard."""
    async with hosts(**changes) as (a, b):
        heard = []
        yield await a.connect(B), b.register(buffer, heard.append), heard


async def until(is_so):
    while not is_so():
        await asyncio.sleep(0.001)


async def failure_of(awaitable, words):
    with pytest.raises(LinkError, match=words) as caught:
        await awaitable
    return caught.value.failure


@pytest.mark.parametrize("lanes", [1, 4])
def test_a_write_is_heard_of_once_all_of_it_is_there_and_can_be_read_back(lanes):
    async def main():
        buffer, seen = bytearray(len(DATA) + 20), asyncio.Queue()
        async with hosts(lanes=lanes) as (a, b):
            region = b.register(buffer, lambda arrival: seen.put_nowait((arrival, bytes(buffer))))
            link = await a.connect(B)
            write = link.write(region.key, DATA, 10, note=7)
            await write
            arrival, then = await seen.get()
            assert (write.state, write.acked_bytes) == (WriteState.COMMITTED, len(DATA))
            assert arrival == (await b.accept(), 10, len(DATA), 7)
            assert then == bytes(10) + DATA + bytes(10)
            assert await link.read(region.key, 5000, 11) == DATA[1:5001]
            assert seen.empty()
            assert a.totals().used_lanes == (lanes if lanes > 1 else 0)

    run(main())


@pytest.mark.parametrize("lanes", [1, 4])
def test_a_wrong_key_or_place_is_refused_and_changes_no_byte(lanes):
    async def main():
        buffer = bytearray(50_000)
        async with hosts(lanes=lanes) as (a, b):
            link, heard = await a.connect(B), []
            with b.register(buffer) as earlier:
                pass
            key, read_only = b.register(buffer, heard.append).key, b.register(b"constant").key
            places = [(earlier.key, 0), (key ^ 1 << 40, 0), (key ^ 1 << 16, 0), (0, 0), (2**64 - 1, 0)]
            for wrong, offset in [*places, (key, 10_001), (key, 2**48 - 1), (read_only, 0)]:
                write = link.write(wrong, DATA[:40_000], offset)
                assert await failure_of(write, f"write 40000 bytes at offset {offset}") == Failure.DENIED
                assert await failure_of(link.read(wrong, 40_000, offset), "read 40000") == Failure.DENIED
                assert write.state == WriteState.ABORTED
            assert await failure_of(link.write(read_only, b"x"), "read-only") == Failure.DENIED
            assert (any(buffer), heard, await link.read(read_only, 8)) == (False, [], b"constant")
            await link.write(key, DATA[:40_000], 10_000)
            assert buffer[10_000:] == DATA[:40_000]

    run(main())


@pytest.mark.parametrize("how", ["abort", "cancel", "revoke"])
def test_a_write_that_is_cut_short_is_never_heard_of_and_leaves_the_buffer_alone_from_then_on(how):
    async def main():
        buffer = np.zeros(len(DATA), np.uint8)
        async with offered(buffer, lanes=4, **SLOW) as (link, region, heard):
            first, write = link.write(region.key, DATA[:-1]), link.write(region.key, DATA)
            assert write.state == WriteState.POSTED
            first.cancel()
            await until(lambda: write.acked_bytes)
            assert write.state == WriteState.IN_FLIGHT
            {"abort": write.abort, "cancel": write.cancel, "revoke": region.revoke}[how]()
            if how != "revoke":
                await until(lambda: write.state == WriteState.ABORTED)
            buffer[:] = 0
            if how != "cancel":
                await failure_of(write, "revoked" if how == "revoke" else "write was aborted")
            await link.close()
            assert (buffer.any(), heard) == (False, [])

    run(main())


def test_a_read_fails_if_its_key_is_revoked_on_the_way():
    async def main():
        target = np.zeros(len(DATA), np.uint8)
        async with offered(DATA, **SLOW) as (link, region, _):
            reading = asyncio.create_task(link.read_into(region.key, target))
            await until(target.any)
            region.revoke()
            assert await failure_of(reading, "revoked the key during") == Failure.DENIED

    run(main())


def test_a_cancelled_read_reaches_neither_its_buffer_nor_the_next_reads():
    async def main():
        target = np.zeros(len(DATA), np.uint8)
        async with offered(DATA, **SLOW) as (link, region, _):
            reading = asyncio.create_task(link.read_into(region.key, target))
            await until(target.any)
            reading.cancel()
            await asyncio.wait([reading])
            target[:] = 0
            assert await link.read(region.key, 9000, 777) == DATA[777:9777]
            assert not target.any()

    run(main())


def test_a_read_fails_if_the_peer_vanishes():
    async def main():
        (left, right), target = cable(), np.zeros(len(DATA), np.uint8)
        async with Endpoint(left, replace(SETTINGS, give_up_s=0.2), mac=A) as a:
            async with Endpoint(right, replace(SETTINGS, **SLOW), mac=B) as b:
                reading = asyncio.create_task((await a.connect(B)).read_into(b.register(DATA).key, target))
                await until(target.any)
            assert await failure_of(reading, "did not answer") == Failure.UNREACHABLE

    run(main())


def test_a_close_waits_for_writes_and_reads_and_a_host_need_not_accept():
    async def main():
        buffer = bytearray(DATA[:8000])
        async with hosts(max_links=2) as (a, b):
            key = b.register(buffer).key
            for number in range(6):
                async with await a.connect(B) as link:
                    link.write(key, bytes([number]) * 4000)
                    reading = asyncio.create_task(link.read(key, 4000, 4000))
                    await asyncio.sleep(0)
                assert (buffer[:4000], await reading) == (bytes([number]) * 4000, DATA[4000:8000])

    run(main())


def test_the_manuals_example_prints_what_its_comments_say(pytestconfig, tmp_path, capsys):
    page = (pytestconfig.rootpath / "docs/reference/endpoint.md").read_text(encoding="utf-8")
    program = re.search(r"## Remote memory.*?```python\n(.*?)```", page, re.DOTALL)[1]
    (tmp_path / "example.py").write_text(program)
    runpy.run_path(tmp_path / "example.py")
    assert capsys.readouterr().out.splitlines() == re.findall(r"print.*  # (.*)", program) != []


@pytest.mark.parametrize("lanes", [1, 4])
def test_a_receiver_whose_loop_is_busy_holds_up_writes_and_loses_none(lanes):
    async def main():
        count, fast = ARRIVAL_SLOTS + 100, {"rate_bps": 50_000 * FULL_FRAME_BITS, "give_up_s": 0.3}
        async with offered(bytearray(1), lanes=lanes, **fast) as (link, region, heard):
            writes = [link.write(region.key, b"x", note=note) for note in range(count)]
            while link.counters().acked_bytes < ARRIVAL_SLOTS:
                time.sleep(0.01)
            time.sleep(0.6)
            await asyncio.gather(*writes)
            assert sorted(arrival.note for arrival in heard) == list(range(count))

    run(main())


def test_sends_and_writes_share_a_link():
    async def main():
        buffer = bytearray(len(DATA))
        async with hosts(lanes=4, inbox_bytes=1 << 14) as (a, b):
            ours, theirs, key = await a.connect(B), await b.accept(), b.register(buffer).key
            starts = range(0, len(DATA), 30_000)
            transfers = [
                (ours.send(DATA[at:][:30_000]), ours.write(key, DATA[at:][:30_000], at)) for at in starts
            ]
            assert await theirs.receive_exactly(len(DATA)) == DATA
            await asyncio.gather(*(each for pair in transfers for each in pair))
            assert buffer == DATA

    run(main())


def test_a_peer_that_takes_no_writes_is_named_as_the_cause_and_still_gets_what_is_sent():
    async def main():
        (near, far), loop = cable(), asyncio.get_running_loop()
        far.setblocking(False)

        async def next_frame(opcode):
            while not (header := decode_frame(await loop.sock_recv(far, 2048))) or header["opcode"] != opcode:
                pass
            return header

        with far:
            async with Endpoint(near, SETTINGS, mac=A) as a:
                far.send(bytes(ttp_frame(2, 1, Opcode.OPEN, txid=1, rxid=1)))
                link = await a.accept()
                for attempt in (link.write(1, b"data"), link.read(1, 4)):
                    assert await failure_of(attempt, "takes no remote writes") == Failure.REFUSED
                sending = link.send(b"plain")
                payload = await next_frame("PAYLOAD")
                assert payload["payload_len"] == 5
                far.send(bytes(ttp_frame(2, 1, Opcode.ACK, rxid=payload["txid"])))
                await sending

    run(main())


@pytest.mark.parametrize("wrong", [{"key": -1}, {"offset": -1}, {"offset": 2**48}, {"note": 2**32}])
def test_numbers_that_do_not_fit_a_chunks_header_are_refused(wrong):
    async def main():
        async with offered(bytearray(1)) as (link, region, _):
            with pytest.raises(ValueError, match=f"{next(iter(wrong))} must be from 0"):
                link.write(data=b"x", **{"key": region.key} | wrong)

    run(main())
