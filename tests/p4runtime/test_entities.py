"""Writes and reads, with the specification's answers. Where BMv2 is installed, it must give them too."""

import grpc
import pytest
from finsy.proto import p4r

from tests.differential import bmv2
from tests.p4runtime import messages as m
from tests.p4runtime.client import Client, codes_of
from tests.p4runtime.messages import call, delete, entry, exact, insert, modify
from ttp_switch.p4runtime.errors import Code

OK, INVALID, DENIED = Code.OK, Code.INVALID_ARGUMENT, Code.PERMISSION_DENIED
FORWARD = call("forward", 1)
RATES = {"cir": 1_000_000, "cburst": 10, "pir": 2_000_000, "pburst": 20}
COUNT = {"packet_count": 3, "byte_count": 300}
MEMBERS = [insert(m.member("uplinks", number, number)) for number in (1, 2)]


def rule(*match, priority=1):
    return entry("rules", *match, action=FORWARD, priority=priority)


def spread(action):
    return entry("spread", exact(1), action=action)


# A batch whose last update gets the code; those before it succeed.
WRITES = {
    "insert twice": ([insert(m.host(1)), insert(m.host(1, 2))], Code.ALREADY_EXISTS),
    "same key with leading zeros": (
        [insert(m.host(1)), insert(m.host(bytes(9) + b"\1"))],
        Code.ALREADY_EXISTS,
    ),
    "same key, other priority": ([insert(rule(m.optional(1))), insert(rule(m.optional(1), priority=2))], OK),
    "modify absent": ([modify(m.host(1))], Code.NOT_FOUND),
    "delete absent": ([delete(m.host(1))], Code.NOT_FOUND),
    "delete ignores the action": ([insert(m.host(1)), delete(m.host(1, 9999))], OK),
    "no update type": ([p4r.Update(entity=m.host(1))], INVALID),
    "value too wide": ([insert(m.host(1 << 48))], INVALID),
    "parameter too wide": ([insert(m.host(1, 512))], INVALID),
    "parameter missing": ([insert(entry("hosts", exact(1), action=call("deliver")))], INVALID),
    "action of another table": ([insert(entry("hosts", exact(1), action=FORWARD))], INVALID),
    "no action": ([insert(entry("hosts", exact(1)))], INVALID),
    "exact field left out": ([insert(entry("hosts", action=call("deliver", 1)))], INVALID),
    "unknown field": ([insert(entry("hosts", exact(1), exact(1, 7), action=call("deliver", 1)))], INVALID),
    "wrong match kind": ([insert(entry("prefixes", exact(1), action=FORWARD))], INVALID),
    "priority on an exact table": ([insert(m.host(1, priority=1))], INVALID),
    "no priority on a ternary table": ([insert(rule(m.optional(1), priority=0))], INVALID),
    "bits beyond the prefix": ([insert(entry("prefixes", m.lpm(1, 47), action=FORWARD))], INVALID),
    "prefix of nothing": ([insert(entry("prefixes", m.lpm(0, 0), action=FORWARD))], INVALID),
    "prefix too long": ([insert(entry("prefixes", m.lpm(0, 49), action=FORWARD))], INVALID),
    "bits outside the mask": ([insert(rule(m.ternary(3, 1)))], INVALID),
    "mask of nothing": ([insert(rule(m.ternary(0, 0)))], INVALID),
    "range backwards": ([insert(rule(m.between(2, 1)))], INVALID),
    "range of everything": ([insert(rule(m.between(0, 0xFFFF)))], INVALID),
    "default-only action in an entry": ([insert(entry("hosts", exact(1), action=call("drop")))], DENIED),
    "table-only action as default": ([modify(m.default("prefixes", call("punt", 1)))], DENIED),
    "insert a default": ([insert(m.default("prefixes", FORWARD))], INVALID),
    "delete a default": ([delete(m.default("prefixes"))], INVALID),
    "constant default": ([modify(m.default("hosts", call("drop")))], DENIED),
    "timeout on an untimed table": ([insert(entry("prefixes", action=FORWARD, idle_timeout_ns=5))], INVALID),
    "counter on a table with none": (
        [insert(entry("prefixes", action=FORWARD, counter_data=COUNT))],
        INVALID,
    ),
    "member twice": ([*MEMBERS, MEMBERS[0]], Code.ALREADY_EXISTS),
    "group of an absent member": ([insert(m.group(1, (1, 1)))], Code.NOT_FOUND),
    "weight of nothing": ([*MEMBERS, insert(m.group(1, (1, 0)))], INVALID),
    "member listed twice": ([*MEMBERS, insert(m.group(1, (1, 1), (1, 2)))], INVALID),
    "group too heavy": ([*MEMBERS, insert(m.group(1, (1, 9), (2, 8)))], Code.RESOURCE_EXHAUSTED),
    "max_size changed": ([insert(m.group(1, max_size=4)), modify(m.group(1, max_size=5))], INVALID),
    "max_size above the program's": ([insert(m.group(1, max_size=17))], INVALID),
    "one-shot beside members": ([*MEMBERS, insert(spread(m.one_shot((1, 1))))], INVALID),
    "member beside one-shots": ([insert(spread(m.one_shot((1, 1)))), MEMBERS[0]], INVALID),
    "member after one-shots": (
        [
            insert(spread(m.one_shot((1, 1)))),
            modify(spread(m.one_shot((2, 3)))),
            delete(spread(None)),
            MEMBERS[0],
        ],
        OK,
    ),
    "plain action in an indirect table": ([insert(spread(FORWARD))], INVALID),
    "insert a counter": ([insert(m.cell("counter", "received", 0, data=COUNT))], INVALID),
    "negative index": ([modify(m.cell("counter", "received", -1, data=COUNT))], INVALID),
    "negative rate": ([modify(m.cell("meter", "port_rate", 0, config={**RATES, "cir": -2}))], INVALID),
    "group twice": ([insert(m.multicast(1, (1, 0))), insert(m.multicast(1))], Code.ALREADY_EXISTS),
    "replica twice": ([insert(m.multicast(1, (1, 0), (1, 0)))], INVALID),
    "session 0": ([insert(m.session(0, (1, 0)))], INVALID),
    "absent session": ([delete(m.session(1))], Code.NOT_FOUND),
    "session with a class": ([insert(m.session(1, (1, 0), class_of_service=1))], Code.UNIMPLEMENTED),
    "digest twice": ([insert(m.digest(max_list_size=1))] * 2, Code.ALREADY_EXISTS),
    "absent digest": ([modify(m.digest(max_list_size=1))], Code.NOT_FOUND),
    "table full": ([insert(m.host(dst)) for dst in range(9)], Code.RESOURCE_EXHAUSTED),
    "unknown table": ([insert(p4r.Entity(table_entry={"table_id": 0x02000001}))], INVALID),
    "empty entity": ([insert(p4r.Entity())], INVALID),
    "empty value": ([insert(m.host(b""))], INVALID),
    "field twice": ([insert(rule(m.optional(1), m.optional(2)))], INVALID),
    "is_const set": ([insert(m.host(1, is_const=True))], INVALID),
    "is_const in a delete": ([insert(m.host(1)), delete(m.host(1, is_const=True))], INVALID),
    "constant entries": ([insert(entry("fixed", m.ternary(1, 1), action=FORWARD, priority=1))], DENIED),
    "entry of an absent member": ([insert(spread({"action_profile_member_id": 1}))], Code.NOT_FOUND),
    "member in a group": (
        [*MEMBERS, insert(m.group(1, (1, 1))), delete(MEMBERS[0].entity)],
        Code.FAILED_PRECONDITION,
    ),
    "member in an entry": (
        [*MEMBERS, insert(spread({"action_profile_member_id": 1})), delete(MEMBERS[0].entity)],
        Code.FAILED_PRECONDITION,
    ),
    "group in an entry": (
        [
            *MEMBERS,
            insert(m.group(1, (1, 1))),
            insert(spread({"action_profile_group_id": 1})),
            delete(m.group(1)),
        ],
        Code.FAILED_PRECONDITION,
    ),
    "group without a selector": ([insert(m.group(1, profile="next_hops"))], INVALID),
    "index past the end": ([modify(m.cell("counter", "received", 8, data=COUNT))], Code.OUT_OF_RANGE),
    "counter of an absent entry": ([modify(m.direct("counter", 1, data=COUNT))], Code.NOT_FOUND),
    "multicast group 0": ([insert(m.multicast(0, (1, 0)))], INVALID),
    "port past the last": ([insert(m.multicast(1, (512, 0)))], INVALID),
    "register too wide": (
        [modify(m.cell("register", "last_type", 0, data={"bitstring": b"\1\0\0"}))],
        INVALID,
    ),
    "value set too large": ([modify(m.value_set(1, 2, 3))], Code.RESOURCE_EXHAUSTED),
    "value twice in a set": ([modify(m.value_set(1, 1))], Code.ALREADY_EXISTS),
}
# Here BMv2 departs from the specification, mostly by answering UNKNOWN, or lacks the entity.
BMV2_DIFFERS = {
    *("range of everything", "empty value", "is_const set", "group without a selector", "port past the last"),
    *("is_const in a delete", "table full", "empty entity", "constant entries", "index past the end"),
    *("member in a group", "member in an entry", "group in an entry"),
    *("entry of an absent member", "counter of an absent entry"),
    *("register too wide", "value set too large", "value twice in a set"),
}

# What is written, a query, and what it must give.
READS = {
    "canonical byte strings": ([insert(m.host(bytes(5) + b"\7", b"\0\2"))], entry("hosts"), [m.host(7, 2)]),
    "zero is one byte": ([insert(m.host(bytes(6)))], entry("hosts"), [m.host(b"\0")]),
    "one entry by its key": ([insert(m.host(1)), insert(m.host(2))], entry("hosts", exact(2)), [m.host(2)]),
    "no entry by its key": ([insert(m.host(1))], entry("hosts", exact(2)), []),
    "modified entry": ([insert(m.host(1)), modify(m.host(1, 3))], entry("hosts"), [m.host(1, 3)]),
    "metadata and timeout": (
        [insert(m.host(1, metadata=b"note", controller_metadata=7, idle_timeout_ns=10**12))],
        entry("hosts"),
        [m.host(1, metadata=b"note", controller_metadata=7, idle_timeout_ns=10**12)],
    ),
    "wildcards stay left out": (
        [insert(rule(m.between(1, 5), priority=9)), insert(rule(m.ternary(4, 6), m.optional(0)))],
        entry("rules"),
        [rule(m.between(1, 5), priority=9), rule(m.ternary(4, 6), m.optional(0))],
    ),
    "filter by priority": (
        [insert(rule(m.optional(1), priority=9)), insert(rule(m.optional(1)))],
        entry("rules", priority=9),
        [rule(m.optional(1), priority=9)],
    ),
    "default": (
        [modify(m.default("prefixes", FORWARD))],
        m.default("prefixes"),
        [m.default("prefixes", FORWARD)],
    ),
    "default reset": (
        [modify(m.default("prefixes", FORWARD)), modify(m.default("prefixes"))],
        m.default("prefixes"),
        [m.default("prefixes", call("NoAction"))],
    ),
    "constant entries": (
        [],
        entry("fixed"),
        [
            entry("fixed", m.ternary(0x7001, 0xFFFF), action=FORWARD, priority=2**31 - 2, is_const=True),
            entry(
                "fixed",
                m.ternary(0x7000, 0xFF00),
                action=call("forward", 2),
                priority=2**31 - 3,
                is_const=True,
            ),
        ],
    ),
    "direct resources when asked": (
        [insert(m.host(1, counter_data=COUNT, meter_config=RATES))],
        entry("hosts", counter_data={}, meter_config={}),
        [m.host(1, counter_data=COUNT, meter_config=RATES)],
    ),
    "and not otherwise": (
        [insert(m.host(1, counter_data=COUNT, meter_config=RATES))],
        entry("hosts"),
        [m.host(1)],
    ),
    "modify resets the meter, not the counter": (
        [insert(m.host(1, counter_data=COUNT, meter_config=RATES)), modify(m.host(1))],
        entry("hosts", counter_data={}, meter_config={}),
        [m.host(1, counter_data=COUNT)],
    ),
    "a new entry inherits nothing": (
        [insert(m.host(1, counter_data=COUNT, meter_config=RATES)), delete(m.host(1)), insert(m.host(2))],
        entry("hosts", counter_data={}, meter_config={}),
        [m.host(2, counter_data={})],
    ),
    "direct counter": (
        [insert(m.host(1)), modify(m.direct("counter", 1, data=COUNT))],
        m.direct("counter", 1),
        [m.direct("counter", 1, data=COUNT)],
    ),
    "direct meter": (
        [insert(m.host(1)), modify(m.direct("meter", 1, config=RATES))],
        m.direct("meter", 1),
        [m.direct("meter", 1, config=RATES)],
    ),
    "all cells of a counter": (
        [modify(m.cell("counter", "received", 2, data=COUNT))],
        m.cell("counter", "received"),
        [m.cell("counter", "received", index, data=COUNT if index == 2 else {}) for index in range(8)],
    ),
    "all cells written at once": (
        [modify(m.cell("counter", "received", data=COUNT))],
        m.cell("counter", "received", 7),
        [m.cell("counter", "received", 7, data=COUNT)],
    ),
    "meters": (
        [modify(m.cell("meter", "port_rate", 2, config=RATES))],
        p4r.Entity(meter_entry={}),
        [m.cell("meter", "port_rate", index, config=RATES if index == 2 else None) for index in range(8)],
    ),
    "members": (MEMBERS, p4r.Entity(action_profile_member={}), [update.entity for update in MEMBERS]),
    "group": (
        [*MEMBERS, insert(m.group(5, (1, 2), (2, 1, 3), max_size=8))],
        m.group(0),
        [m.group(5, (1, 2), (2, 1, 3), max_size=8)],
    ),
    "one-shot": (
        [insert(spread(m.one_shot((1, 2), (1, 1), (3, 1, 3))))],
        entry("spread"),
        [spread(m.one_shot((1, 2), (1, 1), (3, 1, 3)))],
    ),
    "multicast": ([insert(m.multicast(4, (1, 7), (2, 7)))], m.multicast(0), [m.multicast(4, (1, 7), (2, 7))]),
    "session": (
        [insert(m.session(4, (1, 0))), modify(m.session(4, (2, 0)))],
        m.session(4),
        [m.session(4, (2, 0))],
    ),
    "digest": ([insert(m.digest(max_list_size=3))], m.digest(), [m.digest(max_list_size=3)]),
    "value set": ([modify(m.value_set(1, 2)), modify(m.value_set(3))], m.value_set(), [m.value_set(3)]),
    "signed register": (
        [modify(m.cell("register", "balance", 1, data={"bitstring": b"\xff\xff\x7f"}))],
        m.cell("register", "balance"),
        [
            m.cell("register", "balance", n, data={"bitstring": value})
            for n, value in enumerate((b"\0", b"\xff\x7f"))
        ],
    ),
}
# BMv2 has no filters or is_const, forgets watch ports, and never resets a direct meter unasked.
BMV2_READS_OTHERWISE = {
    *("filter by priority", "constant entries", "group"),
    *("modify resets the meter, not the counter", "a new entry inherits nothing"),
    *("all cells written at once", "value set", "signed register"),
}


@pytest.fixture(scope="module")
def reference():
    if reason := bmv2.why_unavailable():
        pytest.skip(reason)
    with bmv2.running() as running:
        yield running.client


@pytest.fixture
def client(request):
    if request.param == "bmv2":
        connected = request.getfixturevalue("reference")
    else:
        connected = Client(request.getfixturevalue("start_switch")())
        request.addfinalizer(connected.close)
    connected.set_pipeline(m.PROGRAM)
    return connected


def on_both(cases, ours_only):
    pairs = [(target, name) for target in ("embedded", "bmv2") for name in cases]
    pairs = [(target, name) for target, name in pairs if target == "embedded" or name not in ours_only]
    return pytest.mark.parametrize(("client", "name"), pairs, indirect=["client"])


@on_both(WRITES, BMV2_DIFFERS)
def test_each_update_of_a_batch_gets_its_own_code(client, name):
    updates, code = WRITES[name]
    assert client.write(updates) == [OK] * (len(updates) - 1) + [code]


@on_both(READS, BMV2_READS_OTHERWISE)
def test_a_read_gives_back_what_was_written(client, name):
    updates, query, expected = READS[name]
    assert not any(client.write(updates))
    assert sorted(client.read([query]), key=str) == sorted(expected, key=str)


@on_both(["batch"], ())
def test_updates_after_a_refused_one_are_applied(client, name):
    assert client.write([insert(m.host(1)), insert(m.host(1)), insert(m.host(2))]) == [
        OK,
        Code.ALREADY_EXISTS,
        OK,
    ]
    assert len(client.read([entry("hosts")])) == 2


@pytest.mark.parametrize("client", ["embedded"], indirect=True)
def test_each_query_of_a_read_gets_its_own_code(client):
    with pytest.raises(grpc.RpcError) as failure:
        client.read([entry("hosts"), m.cell("counter", "received", 8), p4r.Entity(), m.group(9)])
    assert codes_of(failure.value) == [OK, Code.OUT_OF_RANGE, INVALID, Code.NOT_FOUND]


def test_the_compiled_test_program_is_that_of_its_source():
    from ttp_p4.build import source_hash

    assert source_hash(m.FOLDER / "entities.p4").encode() in m.PROGRAM.json
