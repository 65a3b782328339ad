"""Remote writes on the compiled core. The bench checks that a committed write has every byte right, that
both ends agree on it, and that nothing else changes."""

import pytest

from tests.endpoint.bench import US
from tests.endpoint.write_bench import Bench
from ttpoe.core.records import WRITE_SLOTS, Failure, State

SEEDS = range(12)
SHAPES = [(1, 1), (1, 4), (2, 1), (2, 3)]


def size_of(rng):
    return rng.choice([0, 1, 1024, 1025, rng.randrange(8000), rng.randrange(40_000)])


def kill_some_lanes(bench):
    """One leader always lives, since the fabric finds it a path."""
    spared = bench.rng.randrange(bench.planes), 0
    bench.dead = {path for path in bench.paths if path != spared and bench.rng.random() < 0.4}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("planes", "lanes"), SHAPES)
def test_every_valid_write_commits_despite_loss_copies_and_dead_lanes(planes, lanes, seed):
    bench = Bench(seed, planes, loss=0.03, duplication=0.05, lanes=lanes, give_up_s=1)
    for _ in range(25):
        if bench.rng.random() < 0.2:
            kill_some_lanes(bench)
        flaw = bench.rng.choice([None] * 9 + ["key", "generation", "bounds"])
        bench.write(bench.rng.choice(bench.machines), size_of(bench.rng), flaw)
        bench.run(bench.rng.randrange(60 * US))
    bench.finish()
    for attempt in bench.attempts:
        assert attempt.failure == (Failure.NONE if attempt.is_valid else Failure.DENIED)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("planes", "lanes"), SHAPES)
def test_nothing_lands_late_after_aborts_revocations_and_restarts(planes, lanes, seed):
    bench = Bench(seed, planes, loss=0.02, duplication=0.15, lanes=lanes)
    rng = bench.rng
    for _ in range(40):
        bench.write(rng.choice(bench.machines), size_of(rng))
        bench.run(rng.randrange(50 * US))
        action = rng.choices(["abort", "revoke", "kill", "restart", "drop", None], [6, 3, 2, 1, 1, 7])[0]
        if action in ("abort", "revoke") and bench.unfinished:
            getattr(bench, action)(rng.choice(bench.unfinished))
        elif action == "kill":
            kill_some_lanes(bench)
        elif action == "restart":
            rng.choice(bench.machines).restart()
        elif action == "drop":
            bench.abort_links(rng.choice(bench.machines))
    bench.dead, bench.duplication = set(), 0
    bench.finish()
    last = [bench.write(machine, 5000) for machine in bench.machines]
    bench.finish()
    assert [attempt.failure for attempt in last] == [Failure.NONE] * 2


@pytest.mark.parametrize(("planes", "lanes"), SHAPES)
def test_writes_that_wait_for_a_slot_commit_or_abort_like_others(planes, lanes):
    bench = Bench(1, planes, loss=0.01, duplication=0.05, lanes=lanes)
    attempts = [bench.write(bench.machines[0], 100) for _ in range(WRITE_SLOTS + 60)]
    for attempt in attempts[::7]:
        bench.abort(attempt)
    bench.finish()
    assert all(each.failure == (Failure.ABORTED if each.was_aborted else Failure.NONE) for each in attempts)


def test_an_abort_that_comes_too_late_leaves_the_write_committed_at_both_ends():
    bench = Bench(1, lanes=4)
    attempt = bench.write(bench.machines[0], 3000)
    while not attempt.is_heard:
        bench.run(US)
    bench.abort(attempt)
    assert attempt.failure is None
    bench.finish()
    assert attempt.failure == Failure.NONE


@pytest.mark.parametrize("size", [1, 30_000])
@pytest.mark.parametrize(("planes", "lanes"), SHAPES)
def test_a_write_fails_when_every_path_is_dead(planes, lanes, size):
    bench = Bench(1, planes, lanes=lanes)
    bench.write(bench.machines[0], 20_000)
    bench.run(200 * US)
    bench.dead = set(bench.paths)
    attempt = bench.write(bench.machines[0], size)
    bench.finish()
    assert attempt.failure == Failure.UNREACHABLE


def test_a_write_leaves_a_plane_in_which_the_peer_never_finishes_opening():
    bench = Bench(1, planes=2, lanes=3)
    ours, theirs = bench.machines
    bench.dead = set(bench.paths)
    theirs.open()
    bench.run(10 * US)
    bench.dead = set()
    ours.open()
    bench.run(20 * US)
    bench.dead = {(1, 0)}
    bench.run(300 * US)
    assert [nic.links["state"][0] for nic in theirs.nics] == [State.OPEN, State.OPEN_RECD]
    attempt = bench.write(ours, 20_000)
    bench.finish()
    assert attempt.failure == Failure.NONE
