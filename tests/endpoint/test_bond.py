"""Hosts with a port in each of several planes, which are socket pairs here."""

import asyncio
import contextlib
import itertools
import random
import socket
from dataclasses import replace

import pytest

from tests.endpoint.test_live import DATA, SETTINGS, A, B, cable, run
from ttpoe.core.records import Failure
from ttpoe.live import Bond, Endpoint, LinkError

QUICK = replace(SETTINGS, buffer_frames=8, give_up_s=0.2)


class Plane:
    """A relay between two hosts. `silenced` holds those whose frames it loses."""

    def __init__(self):
        self.silenced, self.relayed, self.on_frame, self._ports = set(), 0, lambda: None, {}

    def plug(self, mac):
        self.unplug(mac)
        own, self._ports[mac] = cable()
        asyncio.get_running_loop().add_reader(self._ports[mac], self._relay, mac)
        return own

    def unplug(self, mac):
        if port := self._ports.pop(mac, None):
            asyncio.get_running_loop().remove_reader(port)
            port.close()

    def _relay(self, mac):
        with contextlib.suppress(OSError, KeyError):
            frame = self._ports[mac].recv(2048)
            self.on_frame()
            if mac not in self.silenced:
                self._ports[A + B - mac].send(frame, socket.MSG_DONTWAIT)
                self.relayed += 1


def bond(planes, mac, settings=QUICK):
    return Bond([plane.plug(mac) for plane in planes], settings, mac=mac)


@contextlib.asynccontextmanager
async def fabric(count=2):
    planes, complaints = [Plane() for _ in range(count)], []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: complaints.append(context))
    try:
        yield planes
    finally:
        for plane in planes:
            plane.unplug(A), plane.unplug(B)
    assert complaints == []


def after_frames(plane, count, action):
    def on_frame():
        if plane.relayed >= count:
            action()

    plane.on_frame = on_frame


@pytest.mark.parametrize("lanes", [1, None, 3])
def test_a_stream_uses_every_plane_unless_it_has_one_lane(lanes):
    async def main():
        settings, data = replace(SETTINGS, lanes=lanes, min_timeout_s=1, detour_rtt_ns=1e9), DATA * 3
        async with fabric() as planes, bond(planes, A, settings) as a, bond(planes, B, settings) as b:
            ours, theirs = await a.connect(B), await b.connect(A)
            sending = ours.send(data)
            assert await theirs.receive_exactly(len(data)) == data
            await sending
            assert sum(plane.relayed > 200 for plane in planes) == (1 if lanes == 1 else 2)
            assert await ours.read(b.register(DATA).key, 5000, 3) == DATA[3:5003]

    run(main())


@pytest.mark.parametrize("lanes", [1, 3])
@pytest.mark.parametrize("silenced", [{A, B}, {A}, {B}], ids=["cut", "no data", "no acknowledgements"])
def test_bytes_arrive_once_and_in_order_when_their_plane_is_lost(silenced, lanes):
    async def main():
        settings = replace(QUICK, lanes=lanes, give_up_s=5)
        async with fabric() as planes, bond(planes, A, settings) as a, bond(planes, B, settings) as b:
            ours, theirs = await a.connect(B), await b.connect(A)
            first = planes[ours.plane - 1]
            after_frames(first, 100, lambda: first.silenced.update(silenced))
            sends = [ours.send(DATA[:70_001]), ours.send(b""), ours.send(DATA[70_001:])]
            assert await theirs.receive_exactly(len(DATA)) == DATA
            await asyncio.gather(*sends)
            assert planes[ours.plane - 1] is not first
            assert ours.counters().acked_bytes == theirs.counters().delivered_bytes == len(DATA)

    run(main())


@pytest.mark.parametrize("seed", range(3))
def test_both_directions_survive_planes_that_fail_at_random(seed):
    async def main():
        rng, frames, patient = random.Random(seed), itertools.count(1), replace(QUICK, give_up_s=60)

        def shuffle():
            """The plane that one end uses fails in some way, and another is whole."""
            if next(frames) % 250 == 0:
                used = planes[rng.choice([ours, theirs]).plane - 1]
                used.silenced = rng.choice([{A}, {B}, {A, B}])
                rng.choice([plane for plane in planes if plane is not used]).silenced = set()

        async def one_way(sender, receiver, data):
            cuts = [0, *sorted(rng.sample(range(len(data)), 20)), len(data)]
            sends = [sender.send(data[start:end]) for start, end in itertools.pairwise(cuts)]
            assert b"".join([await receiver.receive_exactly(30_000) for _ in range(10)]) == data
            await asyncio.gather(*sends)

        async with fabric(3) as planes, bond(planes, A, patient) as a, bond(planes, B, patient) as b:
            ours, theirs = await asyncio.gather(a.connect(B), b.connect(A))
            for plane in planes:
                plane.on_frame = shuffle
            await asyncio.gather(one_way(ours, theirs, DATA), one_way(theirs, ours, DATA[::-1]))
            assert sum(plane.relayed > 20 for plane in planes) > 1

    run(main())


def test_both_ends_get_an_error_when_every_plane_is_lost():
    async def main():
        async with fabric() as planes, bond(planes, A) as a, bond(planes, B) as b:
            ours, theirs = await a.connect(B), await b.connect(A)
            await ours.send(b"early")
            for plane in planes:
                plane.silenced = {A, B}
            errors = await asyncio.gather(ours.send(DATA), theirs.receive_exactly(99), return_exceptions=True)
            assert [error.failure for error in errors] == [Failure.UNREACHABLE] * 2
            assert await theirs.receive_exactly(5) == b"early"

    run(main())


def test_a_peer_that_restarts_gets_no_part_of_the_old_stream():
    async def main():
        async with fabric() as planes, bond(planes, A) as a:
            async with bond(planes, B):
                ours = await a.connect(B)
                await ours.send(b"first half")
            async with bond(planes, B) as b:
                with pytest.raises(LinkError, match="restarted"):
                    await ours.send(b"second half")
                ours, theirs = await a.connect(B), await b.connect(A)
                await ours.send(b"anew")
                assert await theirs.receive_exactly(4) == b"anew"

    run(main())


def test_a_peer_that_is_no_bond_is_an_error_and_not_a_hang():
    async def main():
        async with fabric() as planes, bond(planes, A) as a, Endpoint(planes[1].plug(B), QUICK, mac=B):
            with pytest.raises(LinkError, match="not a bond"):
                await a.connect(B)

    run(main())


def test_peers_that_are_no_bonds_use_up_no_streams():
    async def main():
        async with fabric() as planes, bond(planes, A, replace(QUICK, max_links=2)) as a:
            async with Endpoint(planes[1].plug(B), QUICK, mac=B) as stranger:
                for link in [await stranger.connect(A, vc) for vc in (0, 1)]:
                    with pytest.raises(LinkError):
                        await link.receive_exactly(100)
            async with bond(planes, B) as b:
                ours, theirs = await asyncio.gather(a.connect(B), b.connect(A))
                await ours.send(b"room")
                assert await theirs.receive_exactly(4) == b"room"

    run(main())


def test_a_reader_outwaits_a_dead_plane_and_a_sender_that_waits_for_room_notices_a_dead_peer():
    async def main():
        async with fabric() as planes, bond(planes, A) as a, bond(planes, B) as b:
            ours, theirs = await a.connect(B), await b.connect(A)
            planes[0].silenced = {A, B}
            reading = asyncio.create_task(theirs.receive_exactly(1))
            await asyncio.sleep(5 * QUICK.give_up_s)
            sending = ours.send(DATA * 2)
            assert await reading == DATA[:1]
            while ours.counters().acked_bytes < 1 << 19:
                await asyncio.sleep(0.01)
            planes[1].silenced = {A, B}
            with pytest.raises(LinkError, match="did not answer"):
                await sending

    run(main())
