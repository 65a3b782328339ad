"""Two controllers over real gRPC, against switches that have no cables."""

import asyncio
import contextlib
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace

import grpc
import pytest
from finsy.proto import p4r, p4r_grpc

import ttp_p4
from tests.support import command
from ttp_controller import election
from ttp_controller import transport as transport_module
from ttp_controller.config import Options, PortSpec, SwitchSpec
from ttp_controller.core import Controller
from ttp_controller.transport import Transport
from ttp_lab.flows import Flows
from ttp_lab.live.controller.control_plans import of_own_switches
from ttp_lab.scenario.model import Scenario
from ttp_topologies.load import load

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="live switches need Linux")


@pytest.fixture
def switches(monkeypatch):
    from ttp_switch.live.config import SwitchConfig
    from ttp_switch.live.host import SwitchHost

    monkeypatch.setenv("no_grpc_proxy", "127.0.0.1")  # so that the transport's setting is undone
    with SwitchHost() as host:
        started = [host.add(SwitchConfig(address="127.0.0.1:0", device_id=1, cpu_port=255)) for _ in range(3)]
        yield [SwitchSpec(f"s{n}", s.address, 1, {1: PortSpec(10**8, 64)}) for n, s in enumerate(started)]


async def until(is_true):
    async with asyncio.timeout(60):
        while not is_true():
            await asyncio.sleep(0.01)


def leads(transport):
    return len(transport.controller.online) == 3 and transport.controller.ready


@contextlib.asynccontextmanager
async def primary_and_standby(switches):
    """Also gives the primary's task."""
    primary, standby = (Transport(Controller(switches, ttp_p4.load(), Options())) for _ in range(2))
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(primary.run())]
        await until(lambda: leads(primary))
        tasks.append(group.create_task(standby.run()))
        await until(lambda: len(standby.election.votes) == 3)
        yield primary, standby, tasks[0]
        for task in tasks:
            task.cancel()


def test_the_standby_takes_over_and_finds_nothing_to_write(switches):
    async def trial():
        async with primary_and_standby(switches) as (primary, standby, running):
            assert primary.controller.reconciler.updates_written
            assert not standby.controller.online
            running.cancel()
            await until(lambda: leads(standby))
            assert standby.controller.reconciler.updates_written == 0

    asyncio.run(trial())


def test_a_standby_that_one_switch_elects_hands_it_back(switches):
    async def trial():
        async with primary_and_standby(switches) as (primary, standby, _):
            primary._hang_ups["s0"].set()
            await until(lambda: standby.election.votes["s0"] and not leads(primary))
            await until(lambda: leads(primary))
            assert not standby.controller.online
            assert standby.controller.reconciler.updates_written == 0

    asyncio.run(trial())


@contextlib.contextmanager
def child(*arguments):
    with subprocess.Popen(command(*arguments), stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_standby_leaves_a_live_primary_alone(switches, monkeypatch):
    monkeypatch.setattr(election, "HEARTBEAT_S", 0.05)

    async def trial():
        async with primary_and_standby(switches) as (primary, standby, _):
            await asyncio.sleep(0.5)
            time.sleep(0.5)  # the whole machine stalls
            await asyncio.sleep(0.3)
            assert leads(primary)
            assert not any(standby.election.votes.values())
            assert not [decision for decision in primary.controller.decisions if decision.kind == "switch"]

    asyncio.run(trial())


def test_a_primary_that_hangs_is_replaced_with_no_write_and_then_stands_by(switches, monkeypatch, tmp_path):
    topology, address = tmp_path / "one.toml", switches[0].address
    topology.write_text('version = 1\nrate = "10M"\ncables = [{ a = "h0-h1", b = "leaf0" }]\n')
    (plan,) = of_own_switches(Scenario(load(str(topology)), Flows.of([], [], [])), address)
    standby = Transport(Controller(plan.switches, ttp_p4.load(), plan.options))
    monkeypatch.setattr(election, "HEARTBEAT_S", 0.4)

    def is_programmed():
        query = standby.controller.view.pipeline.read_replicas()[0]
        with grpc.insecure_channel(address) as channel, contextlib.suppress(grpc.RpcError):
            answers = p4r_grpc.P4RuntimeStub(channel).Read(p4r.ReadRequest(device_id=1, entities=[query]))
            groups = [entity.packet_replication_engine_entry for each in answers for entity in each.entities]
            return any(group.multicast_group_entry.replicas for group in groups)

    async def trial(primary):
        await until(is_programmed)
        primary.send_signal(signal.SIGSTOP)
        running = asyncio.create_task(standby.run())
        await until(lambda: standby.controller.ready)
        primary.send_signal(signal.SIGCONT)
        await asyncio.sleep(1.5)
        assert standby.controller.online and primary.poll() is None
        assert standby.controller.reconciler.updates_written == 0
        running.cancel()

    with child("controller", "--topology", topology, "--address", address) as primary:
        asyncio.run(trial(primary))


@pytest.mark.parametrize("limit", [("HUNG_SWITCH_S", 0.5), ("MOST_WAITING", 50)])
def test_a_switch_that_hangs_is_given_up_and_taken_back(switches, monkeypatch, limit, caplog):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    transport = Transport(Controller([*switches[:2], replace(switches[2], address=address)], ttp_p4.load()))
    controller = transport.controller
    monkeypatch.setattr(election, "HEARTBEAT_S", 0.1)
    monkeypatch.setattr(transport_module, *limit)
    caplog.set_level("INFO", "ttp_controller")

    async def trial(switch):
        running = asyncio.create_task(transport.run())
        await until(lambda: leads(transport))
        written = controller.reconciler.updates_written
        caplog.clear()
        switch.send_signal(signal.SIGSTOP)
        for _ in range(60):
            transport.call(lambda _: controller.poll(["s2"]))
        await until(lambda: controller.online == {"s0", "s1"})
        switch.send_signal(signal.SIGCONT)
        await until(lambda: leads(transport))
        assert any("s2 is given up" in text and str(limit[1]) in text for text in caplog.messages)
        assert controller.reconciler.updates_written == written
        running.cancel()

    options = ["--no-p4", "--device-id", 1, "--", "--cpu-port", 255, "--grpc-server-addr", address]
    with child("switch", *options, "--priority-queues", 4) as switch:
        asyncio.run(trial(switch))
