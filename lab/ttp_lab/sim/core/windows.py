"""Time advances in windows of one lookahead, within which no node can affect another.

So each node handles all its events in turn while its state is in the cache, and each partition of the nodes
can have a thread. The result depends neither on where the windows fall nor on the partitions.
"""

from ttp_lab.sim.core import cables, event_queue, hosts, mail, starts, switches
from ttp_lab.sim.core.records import (
    SOURCE_BITS,
    World,
    end_at,
    letter_at,
    mailbox_at,
    node_at,
    world_at,
)
from ttp_native import libc
from ttp_native.jit import inline, kernel
from ttp_native.memory import call, load64, record_address

#: So that Python hears of Ctrl-C soon.
_TURNS_PER_CALL = 50_000
#: A window in which fewer nodes take a turn is not worth more threads.
BUSY_TURNS = 48


@inline
def _run_window(world: World) -> None:
    limit, turns = world.now_ps << SOURCE_BITS, 0
    for index in range(world.member_count):
        if load64(world.due + 8 * index) < limit:
            node = node_at(load64(world.members + 8 * index))
            if node.run:
                call(node.run, (record_address(world), record_address(node), limit))
            elif node.switch:
                switches.run_switch(world, node, limit)
            else:
                hosts.run_host(world, node, limit)
            event_queue.publish(node)
            turns += 1
    world.turns = turns


@kernel
def take_mail(world: World) -> None:
    for sender in range(world.partition_count):
        mailbox = mailbox_at(world_at(world.partitions, sender).mailboxes, world.partition)
        address, last = mailbox.letters, mailbox.letters + mailbox.used_bytes
        mailbox.used_bytes = 0
        while address < last:
            letter = letter_at(address)
            address += letter.size
            if not mail.has_frame(letter):
                starts.push(world, node_at(letter.to), letter.time_ps, letter.code)
                continue
            frame = mail.take_frame(world, letter)
            if frame:
                cables.append(end_at(letter.to), frame, letter.time_ps)


@inline
def _report(world: World) -> None:
    key = event_queue.EMPTY
    for index in range(world.member_count):
        key = min(key, load64(world.due + 8 * index))
    report = world.report
    report.due_ps, report.stop_ps, report.turns = key >> SOURCE_BITS, world.stop_ps, world.turns
    report.pending, report.last_event_ps = world.pending, world.last_event_ps
    report.wants_python = world.tapped_bytes > world.tapped_room // 64


@inline
def _add_up_reports(world: World) -> None:
    total = world.total
    total.due_ps, total.stop_ps, total.turns = event_queue.EMPTY, world.stop_ps, 0
    total.pending, total.last_event_ps, total.wants_python = 0, 0, False
    for partition in range(world.partition_count):
        report = world_at(world.partitions, partition).report
        total.due_ps, total.stop_ps = min(total.due_ps, report.due_ps), min(total.stop_ps, report.stop_ps)
        total.turns += report.turns
        total.pending += report.pending
        total.last_event_ps = max(total.last_event_ps, report.last_event_ps)
        total.wants_python |= report.wants_python


@kernel
def _meet(own: World, threads: int) -> None:
    """Wait until all threads have come here."""
    libc.fence()
    own.report.meetings += 1
    for thread in range(threads):
        while world_at(own.partitions, thread).report.meetings < own.report.meetings:
            libc.sched_yield()
    libc.fence()


def run(address: int) -> int:
    """One thread's work: this partition, and every n-th after it if there are n threads.

    A lone thread also returns when more would help. All return after the same window.
    """
    own = world_at(address)
    first = world_at(own.partitions)
    while first.report.threads == 0:  # they are still being started
        libc.sched_yield()
    threads, began_ps, turns = first.report.threads, own.now_ps, 0
    total = own.total
    while True:
        for partition in range(own.partition, own.partition_count, threads):
            take_mail(world_at(own.partitions, partition))
            _report(world_at(own.partitions, partition))
        _meet(own, threads)
        _add_up_reports(own)
        if total.pending == 0 and began_ps < total.last_event_ps + own.lookahead_ps:
            total.stop_ps = min(total.stop_ps, total.last_event_ps + own.lookahead_ps)
        wants_threads = turns > 0 and total.turns >= BUSY_TURNS and threads == 1 < own.partition_count
        if own.now_ps >= total.stop_ps or turns > _TURNS_PER_CALL or total.wants_python or wants_threads:
            return 0
        turns += max(total.turns, 1)
        for partition in range(own.partition, own.partition_count, threads):
            world = world_at(own.partitions, partition)
            world.now_ps = min(total.due_ps + own.lookahead_ps, total.stop_ps)
            _run_window(world)
        _meet(own, threads)
