import gc
from pathlib import Path

import pytest

from tests.switch import support
from tests.switch.paths import ADDED_BYTES, DROP_IN_EGRESS, frames_in_use, order, seen
from ttp_switch.errors import EntryError
from ttp_switch.frames import FramePool
from ttp_switch.records import WIRE_OVERHEAD_BYTES, Drop

US = 10**6  # in picoseconds
FRAME_A_MICROSECOND_BPS = 8 * (len(order()) + ADDED_BYTES + WIRE_OVERHEAD_BYTES) * 10**6


def limited(discipline, **options):
    """A switch whose port 1 takes a microsecond for each frame."""
    switch = support.make_switch("paths", queues=2, discipline=discipline, **options)
    switch.set_port(1, rate=FRAME_A_MICROSECOND_BPS if discipline == "wire" else 10**6)
    return switch


def priorities_by_microsecond(switch, priorities):
    for priority in priorities:
        switch.receive(order(priority=priority), 0)
    return [[each.priority for each in seen(switch.transmit(us * US))] for us in range(4)]


def test_on_a_wire_the_priorities_share_the_port_and_the_higher_goes_first():
    assert priorities_by_microsecond(limited("wire"), [0, 0, 1, 1]) == [[1], [1], [0], [0]]


def test_counting_packets_each_priority_has_the_whole_rate():
    assert priorities_by_microsecond(limited("packets"), [0, 0, 0, 1, 1]) == [[1, 0], [1, 0], [0], []]


def test_counting_packets_a_priority_can_have_its_own_rate():
    switch = limited("packets")
    switch.set_port(1, rate=0, priority=1)
    assert priorities_by_microsecond(switch, [0, 0, 1, 1]) == [[1, 1, 0], [0], [], []]


@pytest.mark.parametrize("discipline", ["wire", "packets"])
class TestEitherDiscipline:
    def test_egress_sees_depths_and_times(self, discipline):
        switch = limited(discipline, boot_ps=5 * US)
        for _ in range(3):
            switch.receive(order(), 0, 12 * US)
        assert switch.transmit(13 * US - 1)[1:] == []
        later = seen(switch.transmit(13 * US) + switch.transmit(14 * US))
        assert [each[-4:] for each in later] == [(1, 1, 1, 7), (2, 0, 2, 7)]

    def test_a_late_caller_loses_no_capacity_and_an_idle_port_saves_none(self, discipline):
        switch = limited(discipline)
        for _ in range(10):
            switch.receive(order(), 0, 100 * US)
        assert [len(switch.transmit(us * US)) for us in (100, 105, 200)] == [1, 5, 4]

    def test_each_queue_drops_at_its_own_depth(self, discipline):
        switch = limited(discipline)
        switch.set_port(1, depth=3)
        switch.set_port(1, depth=1, priority=1)
        for priority in [0] * 5 + [1] * 2:
            switch.receive(order(priority=priority), 0)
        assert (switch.ports["depth_frames"][1], switch.ports["dropped_frames"][1]) == (4, 3)
        sent = switch.transmit(9 * US)
        assert sorted(each.priority for each in seen(sent)) == [0, 0, 0, 1]
        assert switch.ports["sent_bytes"][1] == sum(len(data) for _, data in sent)
        assert (switch.record["drops"][Drop.QUEUE_FULL], frames_in_use(switch.pool)) == (3, 0)

    def test_flush_gives_every_frame_back(self, discipline):
        switch = limited(discipline)
        for port in (1, 1, 300):
            switch.receive(order(port=port, priority=port % 2), 0)
        switch.flush()
        assert (switch.transmit(9 * US), frames_in_use(switch.pool)) == ([], 0)


def test_a_frame_that_egress_drops_takes_no_time_on_the_wire():
    switch = limited("wire")
    switch.receive(order(DROP_IN_EGRESS), 0)
    assert len(switch.process(order(), 0)) == 1


def test_a_priority_without_a_queue_is_dropped():
    switch = limited("wire")
    assert switch.process(order(priority=2), 0) == []
    assert switch.record["drops"][Drop.NO_SUCH_QUEUE] == 1


def test_switches_that_share_a_pool_and_a_program_share_no_state():
    pool = FramePool(8, 64)
    first, second = (support.make_switch("paths", pool) for _ in range(2))
    first.receive(order(port=2), 4)
    second.receive(order(port=3), 5)
    assert [(each.port, each.ingress_port) for each in seen(first.transmit() + second.transmit())] == [
        (2, 4),
        (3, 5),
    ]


@pytest.mark.parametrize(
    "setting",
    [
        {"port": 512},
        {"rate": -1},
        {"rate": float("nan")},
        {"depth": -1},
        {"priority": 2},
        {"rate": 9, "priority": 0},
    ],
)
def test_a_setting_outside_the_limits_is_refused(setting):
    with pytest.raises(EntryError):
        limited("wire").set_port(**{"port": 1} | setting)


def test_a_pool_grows_to_its_count_and_no_further_and_gives_its_memory_back():
    def mapped_bytes():
        return int(Path("/proc/self/statm").read_text().split()[0]) * 4096

    switch = support.make_switch("paths", FramePool(600, 60_000))
    switch.set_port(1, depth=1000)
    switch.process(order(port=1), 0)
    before = mapped_bytes()
    for _ in range(600):
        switch.receive(order(port=1), 0)
    with pytest.raises(MemoryError):
        switch.receive(order(port=1), 0)
    assert mapped_bytes() > before + 500 * 60_000
    assert len(switch.transmit()) == switch.pool.most_used == 600
    assert frames_in_use(switch.pool) == 0
    del switch
    gc.collect()
    assert mapped_bytes() < before + 100 * 60_000
