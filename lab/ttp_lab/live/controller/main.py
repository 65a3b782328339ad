"""The controller over gRPC, and the answers that it gives to the rest of a live fabric."""

import asyncio
import contextlib
import logging
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import finsy

import ttp_p4
from ttp_controller.core import Controller
from ttp_controller.routing.jobs import Transfer
from ttp_controller.transport import Transport
from ttp_input.errors import InputError
from ttp_lab.faults import Drain
from ttp_lab.live.controller.control import ControlPlan, News, Progress, dashboard_line, new_socket
from ttp_lab.live.system import rpc
from ttp_lab.observe import ports
from ttp_lab.observe.api import Api, checked_call
from ttp_lab.results.readings import path_record_of

T = TypeVar("T")

SETTLING_S = 5.0


class Service:
    """Called from another thread, it does its work in the controller's own."""

    def __init__(self, transport: Transport, api: Api) -> None:
        self._transport, self._controller, self._api = transport, transport.controller, api
        self._loop = asyncio.get_running_loop()

    def progress(self) -> Progress:
        return self._call(self._progress)

    def news(self, since_ns: int) -> News:
        return self._call(partial(self._news, since_ns))

    def declare(self, job: str, phases: Iterable[Iterable[Transfer]]) -> None:
        self._call(partial(self._controller.declare, job, phases))

    def drain(self, drain: Drain) -> None:
        """A controller that has just started gets the time to find its cables."""
        deadline_s = time.monotonic() + SETTLING_S
        while not self.progress().ready and time.monotonic() < deadline_s:
            time.sleep(0.02)
        self._call(partial(self._controller.drain, *drain))

    def pid(self) -> int:
        return os.getpid()

    def die(self) -> None:
        os._exit(128 + signal.SIGKILL)  # the first process of a container is deaf to its own SIGKILL

    def api(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        return asyncio.run_coroutine_threadsafe(checked_call(self._api, name, arguments), self._loop).result()

    def dashboard_url(self) -> str | None:
        return self._api.url

    def _call(self, event: Callable[[int], T]) -> T:
        async def in_loop() -> T:
            return self._transport.call(event)

        return asyncio.run_coroutine_threadsafe(in_loop(), self._loop).result()

    def _progress(self, _now_ns: int) -> Progress:
        controller, view = self._controller, self._controller.view
        return Progress(
            ready=controller.ready,
            switches=len(controller.online),
            cable_ends=sum(port.up for port in view.cabling.ports.values()),
            hosts=len(view.hosts.by_mac),
            updates_written=controller.reconciler.updates_written,
            routing=view.options.routing,
        )

    def _news(self, since_ns: int, now_ns: int) -> News:
        view = self._controller.view
        decisions = [decision for decision in view.decisions if decision.time_ns > since_ns]
        seen = [link for link in view.traffic.active.values() if link.seen_ns > since_ns]
        path_records = [path_record_of(self._controller, link.key, link.hops) for link in seen]
        return News(
            decisions, ports.queue_frames(view, now_ns), ports.dropped_frames(view), path_records, now_ns
        )


async def serve(
    plans: Sequence[ControlPlan], folder: Path | None, tls: finsy.GRPCCredentialsTLS | None = None
) -> None:
    """A controller for each plane, until this is cancelled. `folder` is the fabric's.

    Each decision is logged to standard error.
    """
    logging.basicConfig(format="%(asctime)s.%(msecs)03d %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("ttp_controller").setLevel(logging.INFO)
    logging.getLogger("finsy").setLevel(logging.CRITICAL)  # the transport reports what matters
    transports = [Transport(Controller(p.switches, ttp_p4.load(p.program), p.options), tls) for p in plans]
    apis = [Api(transport) for transport in transports]
    async with contextlib.AsyncExitStack() as stack:
        for plane, (plan, api) in enumerate(zip(plans, apis, strict=True), 1):
            if plan.outlets.collector:
                stack.enter_context(api.ledger.forwarding(plan.outlets.collector))
            if plan.outlets.dashboard:
                from ttp_lab.dashboard.server import Server  # a run's own controller need not load it

                server = Server(api, folder.name if folder else None, apis)
                api.url = await stack.enter_async_context(server.serving(plan.outlets.dashboard))
                logging.getLogger("ttp_controller").info(dashboard_line(api.url, plane, len(plans)))
        if folder:
            for plane, service in enumerate(map(Service, transports, apis), 1):
                stack.enter_context(rpc.serving(service, new_socket(folder, plane), at_once=True))
        await asyncio.gather(*(transport.run() for transport in transports))


if __name__ == "__main__":
    plan_file = Path(sys.argv[1])
    try:
        asyncio.run(serve(pickle.loads(plan_file.read_bytes()), plan_file.parent))
    except InputError as error:
        sys.exit(str(error))
