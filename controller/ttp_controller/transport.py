"""The controller over gRPC: one connection and one queue of requests for each switch."""

import asyncio
import functools
import logging
import os
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import finsy
from finsy.proto import p4r

from ttp_controller.config import SwitchSpec
from ttp_controller.core import Controller
from ttp_controller.discovery.lldp import NO_PORT
from ttp_controller.election import Election
from ttp_controller.placement import warm_up
from ttp_controller.requests import PACKET_QUEUE, Read, Request, Send
from ttp_controller.timing import NEVER, SECOND
from ttpoe.wire import MIN_FRAME_BYTES

T = TypeVar("T")

RETRY_S = 0.25
MAX_BATCH = 200
"""A refusal lists every item of its batch in gRPC's metadata, of which finsy takes only 64 KB."""
_NO_PROXY = "no_grpc_proxy"
HUNG_SWITCH_S, MOST_WAITING = 8.0, 8192
"""A switch is given up when it answers nothing for this long, or this many requests wait for it."""
_logger = logging.getLogger("ttp_controller")


class Transport:
    """Await `run` until it is cancelled. A second controller waits as a standby, by P4Runtime arbitration."""

    def __init__(self, controller: Controller, tls: finsy.GRPCCredentialsTLS | None = None) -> None:
        self.controller = controller
        controller.outlives_policy = True
        self._tls = tls
        self.election = Election(list(controller.view.switches), self._hang_up)
        self._hang_ups = {name: asyncio.Event() for name in controller.view.switches}
        self._queues: dict[str, asyncio.Queue[Request]] = {}
        self._streams = {name: asyncio.Lock() for name in controller.view.switches}
        """gRPC takes one message at a time."""
        self._timer: asyncio.TimerHandle | None = None
        self._timer_ns = NEVER
        self._due = asyncio.Event()

    def call(self, event: Callable[[int], T]) -> T:
        """Run something of the controller's that takes the time, and carry out what follows from it."""
        now_ns = time.monotonic_ns()
        result = event(now_ns)
        for request in self.controller.take_requests():
            try:
                self._queues[request.switch].put_nowait(request)
            except asyncio.QueueFull:
                self._hang_up(request.switch, f"{MOST_WAITING} requests wait for it")
        next_ns = self.controller.next_tick_ns
        if next_ns < self._timer_ns:
            if self._timer:
                self._timer.cancel()
            delay_s = (next_ns - time.monotonic_ns()) / SECOND
            self._timer_ns, self._timer = (
                next_ns,
                asyncio.get_running_loop().call_later(delay_s, self._due.set),
            )
        return result

    async def run(self) -> None:
        await asyncio.to_thread(warm_up)  # or the first decision would wait for it
        # gRPC would send even loopback connections to a proxy.
        direct = [switch.address.rpartition(":")[0] for switch in self.controller.view.switches.values()]
        direct += filter(
            None, [os.environ.get(_NO_PROXY)]
        )  # another plane's controller may share the process
        os.environ[_NO_PROXY] = ",".join(direct)
        async with asyncio.TaskGroup() as tasks:
            for switch in self.controller.view.switches.values():
                tasks.create_task(self._keep_connected(switch))
            tasks.create_task(self.election.give_way())
            while await self._due.wait():
                self._due.clear()
                self._timer_ns = NEVER
                self.call(self.controller.tick)

    async def _keep_connected(self, spec: SwitchSpec) -> None:
        program = self.controller.program
        options = finsy.SwitchOptions(
            p4info=program.p4info_path,
            p4blob=program.json,
            device_id=spec.device_id,
            channel_credentials=self._tls,
            ready_handler=self._serve,
        )
        switch = finsy.Switch(spec.name, spec.address, options)
        down = self._hang_ups[spec.name]
        switch.ee.on(finsy.SwitchEvent.CHANNEL_DOWN, lambda _: down.set())
        complaint = ""
        # finsy's own loop waits 15 s between tries.
        while True:
            down.clear()
            bid = self.election.take_bid(spec.name) or options.initial_election_id
            if bid != switch.options.initial_election_id:
                switch.options = options(initial_election_id=bid)
            try:
                async with switch:
                    complaint = ""
                    await down.wait()
            except (finsy.P4ClientError, RuntimeError) as error:
                if complaint != str(error):
                    complaint = str(error)
                    # A switch that refuses a certificate just closes the connection.
                    hint = " (if it is running, does each side trust the other's certificate?)"
                    _logger.warning(
                        "%s at %s: %s%s", spec.name, spec.address, error, hint if self._tls else ""
                    )
            except asyncio.CancelledError:
                # That is also how finsy tells of a switch that hung, or refused, while taking the pipeline.
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
            self.election.leave(spec.name)
            await asyncio.sleep(RETRY_S)

    def _hang_up(self, name: str, why: str) -> None:
        """It is connected to again, and read anew."""
        if not self._hang_ups[name].is_set():
            _logger.info("%s is given up: %s", name, why)
            self._hang_ups[name].set()

    async def _serve(self, switch: finsy.Switch) -> None:
        self.election.vote(switch.name, switch.is_primary)
        switch.create_task(self._watch(switch))
        if not switch.is_primary:
            _logger.info("%s has another controller; standing by", switch.name)
            return
        await self.election.won()
        controller, name = self.controller, switch.name
        await self._wipe_replicas(switch)
        queue = self._queues[name] = asyncio.Queue(MOST_WAITING)
        listening = switch.create_task(self._listen(switch))
        self.call(lambda now_ns: controller.connected(name, now_ns))
        try:
            while True:
                await self._carry_out(switch, await queue.get())
        finally:
            listening.cancel()
            if self._queues[name] is queue:
                self.call(lambda now_ns: controller.disconnected(name, now_ns))

    async def _watch(self, switch: finsy.Switch) -> None:
        """A heartbeat is a frame for a port that doesn't exist, whose counter a standby can read."""
        pipeline = self.controller.view.pipeline
        frame = (2 * pipeline.controller_mac).ljust(MIN_FRAME_BYTES, b"\0")

        async def send() -> None:
            async with asyncio.timeout(HUNG_SWITCH_S):
                await self._send(switch, pipeline.packet_out(frame, NO_PORT))

        async def count() -> object:
            async with asyncio.timeout(HUNG_SWITCH_S):
                return await _read(switch, [pipeline.counter("port_queued", NO_PORT)])

        try:
            await self.election.keep_watch(switch, send, count)
        except TimeoutError:
            self._hang_up(switch.name, f"it has not answered for {HUNG_SWITCH_S:g} s")

    async def _wipe_replicas(self, switch: finsy.Switch) -> None:
        """BMv2 keeps an earlier pipeline's replicas out of sight, and adds them to a group of that number."""
        view = self.controller.view
        if not await _read(switch, view.pipeline.read_replicas()):
            for updates in view.pipeline.wipe_replicas(view.switches[switch.name].ports):
                await switch.write(updates, warn_only=True)

    async def _send(self, switch: finsy.Switch, packet: p4r.PacketOut) -> None:
        async with self._streams[switch.name]:
            await switch.write([p4r.StreamMessageRequest(packet=packet)])

    async def _listen(self, switch: finsy.Switch) -> None:
        header = switch.p4info.controller_packet_metadata["packet_in"]
        async for packet in switch.read_packets(queue_size=PACKET_QUEUE):
            message = p4r.PacketIn(payload=packet.payload, metadata=header.encode(packet.metadata))
            self.call(functools.partial(self.controller.packet_in, switch.name, message))

    async def _carry_out(self, switch: finsy.Switch, request: Request) -> None:
        if isinstance(request, Send):
            await self._send(switch, request.packet_out)
            return
        entities = []
        try:
            if isinstance(request, Read):
                entities = await _read(switch, request.entities)
            else:
                await _write(switch, request.updates)
        except finsy.P4ClientError as error:
            self.call(functools.partial(self.controller.failed, request, str(error).strip()))
        else:
            self.call(functools.partial(self.controller.answered, request, entities))


def _batches(items: Sequence[T]) -> list[Sequence[T]]:
    return [items[start : start + MAX_BATCH] for start in range(0, len(items), MAX_BATCH)]


async def _write(switch: finsy.Switch, updates: Sequence[p4r.Update]) -> None:
    """As in one batch, a refused update does not hold back the later ones. Raises the first refusal."""
    refusals = []
    for batch in _batches(updates):
        try:
            await switch.write(batch)
        except finsy.P4ClientError as error:
            refusals.append(error)
            if not error.details:  # it is the call that failed, and not some of its updates
                break
    if refusals:
        raise refusals[0]


async def _read(switch: finsy.Switch, entities: Sequence[p4r.Entity]) -> list[p4r.Entity]:
    found = []
    for batch in _batches(entities):
        answers: Any = switch.read(batch)  # finsy's overloads mistype the generator
        found += [entity.encode(switch.p4info) async for entity in answers]
    return found
