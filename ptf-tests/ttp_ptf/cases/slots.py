"""No TTP link uses another's slot in a leaf's registers, even when all of its own five are taken."""

import functools

import numpy as np

from ttp_ptf import frames, layout, links
from ttp_ptf.layout import ANN, FAR, FAR_LEAF, ROUTES
from ttp_ptf.links import NEW, OLD, VC
from ttp_ptf.program import Event, Kind, Routing
from ttp_ptf.tables import AT_ONCE_US, NEVER_US

ELSEWHERE = (6, 80)
#: As in links.p4: each part's first bit in the hash, and its size.
PARTS = ((0, 1024), (10, 8192), (23, 4096), (35, 2048), (48, 1024))


@functools.cache
def _crowd():
    """A far host whose first slot with Ann is Far's, and pairs of host numbers that take its other four."""
    near, far = np.divmod(np.arange(1 << 16, 1 << 22, dtype=np.uint64), 1 << 16)
    hashed = near << 24 | far << 8 | VC
    for _ in range(2):
        hashed = hashed * np.uint64(0x9E3779B97F4A7C15)
        hashed ^= hashed >> 29
    slots = np.array([hashed >> shift & size - 1 for shift, size in PARTS])
    twin = np.flatnonzero((slots[0] == slots[0, FAR.number]) & (near == ANN.number) & (far > 100))[0]
    pairs, chosen, taken = [], set(), [{slots[0, twin]}, set(), set(), set(), set()]

    def fill(part, slot):
        if slot in taken[part]:
            return
        fits = (slots[part] == slot) & (near > 10) & (far > 100)
        index = next(index for index in np.flatnonzero(fits) if index not in chosen)
        chosen.add(index)
        for earlier in range(part):  # or it would stay there
            fill(earlier, slots[earlier, index])
        taken[part].add(slot)
        pairs.append((int(near[index]), int(far[index])))

    for part in range(1, len(PARTS)):
        fill(part, slots[part, twin])
    return layout.host(13, FAR_LEAF, 3, number=int(far[twin])), pairs


TWIN = _crowd()[0]


def _fill_slots(test):
    """Takes all five of the slots that the TTP link from Ann to the twin could have."""
    test.tables.host(TWIN)
    test.start_on(OLD, 1)
    for near, far in _crowd()[1]:
        src, dst = layout.host(20, layout.LEAF, 2, near), layout.host(21, FAR_LEAF, 4, far)
        test.tables.host(src)
        test.tables.host(dst)
        test.forward(src.port, frames.payload(src, dst))
    test.assertEqual(test.events(), {})


def _hashed_route(test):
    """With the first slot taken by the TTP link to Far, which has frame 1 in flight on OLD."""
    _fill_slots(test)
    test.tables.configure(routing=Routing.ECMP)
    route = test.payload(1, dst=TWIN)
    test.tables.configure(routing=Routing.ADAPTIVE)
    test.assertEqual(test.events(), {Event.UNTRACKED: 1})
    return route


class TtpLinkWhoseFirstSlotIsTakenGetsAnother(links.LinkTest):
    def check(self):
        self.tables.host(TWIN)
        self.start_on(OLD, 1)
        self.tables.place(ANN, TWIN, VC, ELSEWHERE)
        self.assertEqual([self.payload(1, dst=TWIN), self.payload(2), self.events()], [ELSEWHERE, OLD, {}])


class LatecomerStaysOnItsHashedPath(links.LinkTest):
    def check(self):
        hashed = _hashed_route(self)
        self.tables.place(ANN, TWIN, VC, ELSEWHERE)
        for txid in range(2, 8):
            self.assertFalse(self.ack(txid - 1, src=TWIN).drain)
            self.assertEqual(self.payload(txid, dst=TWIN), hashed)
        self.assertEqual(self.payload(2), OLD)


class LatecomersFramesDoNotTouchTheOwnersIds(links.LinkTest):
    def check(self):
        _hashed_route(self)
        self.place(NEW)
        self.ack(1, src=TWIN)
        self.assertEqual(self.payload(2), OLD)
        self.payload(500, dst=TWIN)
        self.ack(2)
        self.assertEqual(self.payload(3), NEW)


class LatecomersFramesDoNotTouchTheOwnersWayBackOrFeedback(links.LinkTest):
    def check(self):
        _fill_slots(self)
        self.arrive(frames.payload(FAR, ANN), Kind.DATA, ELSEWHERE, load=10)
        self.arrive(frames.payload(TWIN, ANN), Kind.DATA, (7, 81), load=200, queued=1, crowding=9)
        ack = frames.ack(ANN, FAR)
        self.assertEqual(self.forward(ANN.port, ack), frames.leaving(ack, Kind.REPLY, ELSEWHERE, load=10))
        answer = self.forward(ANN.port, frames.ack(ANN, TWIN))
        self.assertIn(answer.route, ROUTES)
        self.assertEqual((answer.tag.load, answer.tag.crowding), (0, 0))


class HeirToASlotMovesOnlyOnceItsEarlierFramesHaveArrived(links.LinkTest):
    def check(self):
        hashed = _hashed_route(self)
        self.tables.place(ANN, TWIN, VC, ELSEWHERE)
        self.tables.configure(evict_us=AT_ONCE_US, quiet_us=AT_ONCE_US)
        self.assertEqual(self.payload(2, dst=TWIN), hashed)
        self.tables.configure(evict_us=NEVER_US, quiet_us=NEVER_US)
        self.ack(2, src=TWIN)  # for all the leaf knows, that frame was a replay
        self.assertEqual(self.payload(3, dst=TWIN), hashed)
        self.ack(3, src=TWIN)
        self.assertEqual(self.payload(4, dst=TWIN), ELSEWHERE)
