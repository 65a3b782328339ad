"""Damaged programs and random frames. `python -m tests.switch.fuzz FIRST_SEED COUNT [JSON...]` runs many."""

import contextlib
import copy
import json
import os
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.switch import support
from tests.switch.paths import frames_in_use
from ttp_switch.errors import EntryError, ProgramError
from ttp_switch.externs import MeterRates
from ttp_switch.frames import FramePool
from ttp_switch.switch import Switch
from ttp_switch.tables import GROUP, MEMBER

_ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    7,
    8,
    9,
    63,
    64,
    65,
    4096,
    2**31,
    2**64,
    1.5,
    "",
    "*",
    "0x",
    "-0x1",
    "0x0",
]
_ODD_VALUES += ["0xffffffff", "0x" + "f" * 40, [], {}, [[]], "$valid$", "0\nunreachable"]
_GUARD = 0xA5


def _places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _places(node[key])


def damage(document, rng):
    """Change a few values: to odd ones, or, to get further into the compiler, to others of their kind."""
    places = list(_places(document))
    for parent, key in rng.sample(places, rng.randint(1, 3)):
        with contextlib.suppress(IndexError, KeyError):
            chance = rng.random()
            if chance < 0.1:
                del parent[key]
            elif chance < 0.4:
                parent[key] = copy.deepcopy(rng.choice(_ODD_VALUES))
            else:
                alike = [(p, k) for p, k in rng.sample(places, len(places) // 4) if k == key]
                other, other_key = rng.choice([(p, k) for p, k in alike if type(p[k]) is type(parent[key])])
                parent[key] = copy.deepcopy(other[other_key])
    return document


def _small(rng, bits):
    return rng.choice([0, 1, 2, -1, rng.getrandbits(bits)]) % (1 << bits)


def _call(rng, actions):
    action = rng.choice(list(actions.values()))
    return action.name, [_small(rng, param.bits) for param in action.params]


def _key(rng, key):
    value, other = _small(rng, key.bits), _small(rng, key.bits)
    kinds = {"exact": value, "lpm": (value, rng.randint(0, key.bits)), "ternary": (value, other)}
    return kinds.get(key.kind, tuple(sorted([value, other])))


def fill(switch, rng):
    """Give a switch random entries, groups and meters."""
    program = switch.pipeline.program
    for name, table in program.tables.items():
        for _ in range(8 if table.keys and table.actions else 0):
            with contextlib.suppress(EntryError):
                call = _call(rng, table.actions)
                if table.profile:
                    profile = switch.profiles[table.profile.name]
                    member = profile.add_member(*call)
                    call = rng.choice(
                        [(MEMBER, [member]), (GROUP, [profile.add_group([member] * rng.randrange(3))])]
                    )
                switch.tables[name].add([_key(rng, key) for key in table.keys], *call, rng.randrange(4))
    for number in range(1, 6):
        switch.set_multicast_group(number, [(rng.randrange(512), 0) for _ in range(rng.randrange(4))])
        switch.set_clone_session(number, [(rng.randrange(4), 1)])
    for meters in switch.meters.values():
        for index in range(min(len(meters), 4)):
            meters.set(index, MeterRates(1, 100, 2**62, 2**62))


def _frame(rng, known):
    if not known or rng.random() < 0.3:
        return bytes(_small(rng, 8) for _ in range(rng.choice([rng.randrange(8), rng.randrange(130)])))
    frame = bytearray(rng.choice(known))
    for _ in range(rng.randrange(4)):
        at = rng.randrange(len(frame) + 1)
        frame[at : at + 1] = [_small(rng, 8)]
    return bytes(frame[: rng.choice([128, 128, rng.randrange(128)])])


def bombard(pipeline, rng, frame_count, known=()):
    """Send frames through small buffers. None may be lost, nor anything written past one's end."""
    pool = FramePool(16, 130, headroom=rng.choice([0, 128]))
    slots = pool.memory[pool.record["fresh"] - pool.address : pool.record["end"] - pool.address].reshape(
        pool.count, pool.stride
    )
    guards = slots[:, pool.data_offset + pool.max_held :]
    guards[:] = _GUARD
    switch, known, sent_count = Switch(pipeline, pool, queues=rng.choice([1, 8])), list(known), 0
    fill(switch, rng)
    for number in range(frame_count):
        sent = switch.process(_frame(rng, known), rng.choice([0, 1, 2, 255, 511]), number * 10**8)
        known = known[:16] + known[16:][-50:] + [data for _, data in sent[:1]]
        sent_count += len(sent)
    switch.take_digests()
    assert frames_in_use(pool) == 0
    assert (guards == _GUARD).all()
    return sent_count


def try_damaged(text, seed, frame_count=30):
    """Whether the damaged program was taken. It may only be refused with a ProgramError."""
    rng = random.Random(seed)
    try:
        pipeline = support.compile_document(damage(json.loads(text), rng))
    except ProgramError as error:
        assert not str(error).startswith("LLVM"), "bad IR should never be made"
        return False
    bombard(pipeline, rng, frame_count)
    return True


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    texts = [Path(name).read_bytes() for name in sys.argv[3:]] or [
        support.text(name) for name in support.NAMES
    ]
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TTPFABRIC_CACHE"] = folder
        for each in range(first, first + count):
            print(f"\rseed {each}", end="", flush=True)
            outcomes[try_damaged(texts[each % len(texts)], each, 200)] += 1
    print(f"\n{outcomes[True]} programs ran, {outcomes[False]} were refused")
