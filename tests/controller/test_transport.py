"""Large requests over real gRPC."""

import asyncio
import sys

import pytest
from finsy.proto import p4r

import ttp_p4
from tests.controller.test_standby import switches, until  # noqa: F401
from ttp_controller.config import Options
from ttp_controller.core import Controller
from ttp_controller.requests import Read, Write
from ttp_controller.transport import Transport

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="live switches need Linux")

COUNT = 4000
FIRST_GROUP = 20_000  # the controller's own are lower


def group(number):
    entry = {"multicast_group_entry": {"multicast_group_id": number}}
    return p4r.Entity(packet_replication_engine_entry=entry)


def update(kind, number):
    return p4r.Update(type=kind, entity=group(number))


def test_a_large_request_fails_with_its_true_cause_and_the_rest_is_applied(switches):  # noqa: F811
    transport = Transport(Controller(switches[:1], ttp_p4.load(), Options()))
    controller, outcomes = transport.controller, {}
    numbers = range(FIRST_GROUP, FIRST_GROUP + COUNT)
    inserts = [update("INSERT", number) for number in numbers]
    one_refused = Write("s0", [inserts[0], *inserts])
    read_back = Read("s0", [group(number) for number in numbers], lambda *_: None)
    all_refused = Write("s0", inserts)
    bad_query = Read("s0", [*read_back.entities, p4r.Entity(table_entry={"table_id": 77})], lambda *_: None)

    async def trial():
        running = asyncio.create_task(transport.run())
        await until(lambda: controller.online and controller.ready)
        controller.answered = controller.failed = lambda request, what, _: outcomes.update({request: what})
        for request in (one_refused, read_back, all_refused, bad_query):
            transport._queues["s0"].put_nowait(request)
        await until(lambda: bad_query in outcomes)
        running.cancel()

    asyncio.run(trial())
    assert "ALREADY_EXISTS" in outcomes[one_refused]
    assert outcomes[read_back] == read_back.entities
    assert "ALREADY_EXISTS" in outcomes[all_refused]
    assert "there is no table with id 77" in outcomes[bad_query]
