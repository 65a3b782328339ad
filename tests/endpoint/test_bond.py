"""Hosts with a port in each of several planes, which are socket pairs here."""

import asyncio
import contextlib
import gc
import itertools
import random
import socket
from dataclasses import replace

import pytest

from tests.endpoint.test_live import DATA, SETTINGS, A, B, cable, run
from ttpoe.core.records import Failure
from ttpoe.live import Bond, Endpoint, Link, LinkError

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


@pytest.mark.parametrize("silenced", [{A, B}, {A}, {B}], ids=["cut", "no data", "no acknowledgements"])
def test_bytes_arrive_once_and_in_order_when_their_plane_is_lost(silenced):
    async def main():
        async with fabric() as planes, bond(planes, A) as a, bond(planes, B) as b:
            ours, theirs = await a.connect(B), await b.connect(A)
            first = planes[ours.plane - 1]
            after_frames(first, 100, lambda: first.silenced.update(silenced))
            sends = [ours.send(DATA[:70_001]), ours.send(b""), ours.send(DATA[70_001:])]
            assert await theirs.receive_exactly(len(DATA)) == DATA
            transfers = await asyncio.gather(*sends)
            assert planes[ours.plane - 1] is not first
            assert transfers[0].longest_stall_s >= 3.5 * QUICK.timeout_ps * 1e-12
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
            with pytest.raises(LinkError):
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


def test_an_end_that_never_reads_does_not_keep_the_links_that_it_has_lost():
    def links_in_memory():
        gc.collect()
        return sum(type(each) is Link for each in gc.get_objects())

    async def main():
        patient, earlier = replace(QUICK, give_up_s=60), links_in_memory()
        async with fabric() as planes, bond(planes, A, patient) as a, bond(planes, B, patient) as b:
            ours, theirs = await a.connect(B), await b.connect(A)
            await theirs.send(b"unread")
            for _ in range(8):
                for number, plane in enumerate(planes, 1):
                    plane.silenced = {A, B} if number == ours.plane else set()
                await asyncio.gather(ours.send(b"x"), theirs.receive_exactly(1))
            assert links_in_memory() - earlier < 8
            assert await ours.receive_exactly(6) == b"unread"

    run(main())
