"""The controller over gRPC, and the answers that it gives to the rest of a live fabric."""

import asyncio
import contextlib
import logging
import os
import signal
import sys
import time
from collections.abc import AsyncIterator, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import finsy
from aiohttp.web import RouteDef
from pydantic import TypeAdapter

import ttp_p4
from ttp_controller.core import Controller
from ttp_controller.routing.jobs import Transfer
from ttp_controller.transport import Transport
from ttp_input.errors import InputError
from ttp_lab.faults import Drain
from ttp_lab.live.controller.control import ControlPlan, Progress, dashboard_line, new_socket
from ttp_lab.live.controller.news import News
from ttp_lab.live.system.state import OWNER_SOCKET
from ttp_lab.observe import ports, serving
from ttp_lab.observe.api import Api, until
from ttp_lab.observe.client import Client
from ttp_lab.observe.outlets import Outlets

SETTLING_S = 5.0


class Service:
    """What the fabric's own processes may ask of a controller. It is on the socket, never on a TCP port."""

    def __init__(self, api: Api) -> None:
        self._api, self._controller = api, api.controller

    def routes(self) -> list[RouteDef]:
        commands: list[serving.Function] = [self.declare_by_mac, self.drain_port, self.die]
        return serving.routes([self.progress, self.news, self.pid], commands)

    def declare_by_mac(self, job: str, phases: list[list[Transfer]]) -> None:
        self._api.shell.call(partial(self._controller.declare, job, phases))

    async def drain_port(self, drain: Drain) -> None:
        """A controller that has just started gets the time to find its cables."""
        await until(lambda: self._controller.ready, SETTLING_S)
        self._api.shell.call(partial(self._controller.drain, *drain))

    def pid(self) -> int:
        return os.getpid()

    def die(self) -> None:
        os._exit(128 + signal.SIGKILL)  # the first process of a container is deaf to its own SIGKILL

    def progress(self) -> Progress:
        controller, view = self._controller, self._controller.view
        return Progress(
            ready=controller.ready,
            switches=len(controller.online),
            cable_ends=sum(port.up for port in view.cabling.ports.values()),
            hosts=len(view.hosts.by_mac),
            updates_written=controller.reconciler.updates_written,
            routing=view.options.routing,
        )

    def news(self, since_ns: int, with_paths: bool) -> News:
        now_ns = time.monotonic_ns()
        view = self._controller.view
        decisions = [decision for decision in view.decisions if decision.time_ns > since_ns]
        path_records = self._api.ledger.path_records(since_ns) if with_paths else []
        queues, drops = (
            list(ports.queue_frames(view, now_ns).items()),
            list(ports.dropped_frames(view).items()),
        )
        return News(decisions, queues, drops, ports.trimmed_frames(view), path_records, now_ns)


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
    apis = [Api(transport, Client(folder / OWNER_SOCKET) if folder else None) for transport in transports]
    async with contextlib.AsyncExitStack() as stack:
        for plane, (plan, api) in enumerate(zip(plans, apis, strict=True), 1):
            if plan.outlets.collector:
                stack.enter_context(api.ledger.forwarding(plan.outlets.collector))
            if plan.outlets.dashboard:
                port_file = folder / f"dashboard-{plane}.port" if folder else None
                api.url = await stack.enter_async_context(_dashboard(api, apis, plan.outlets, port_file))
                logging.getLogger("ttp_controller").info(dashboard_line(api.url, plane, len(plans)))
        if folder:
            for plane, api in enumerate(apis, 1):
                routes = [*api.routes(), *Service(api).routes()]
                await stack.enter_async_context(serving.on_socket(new_socket(folder, plane), routes))
        await asyncio.gather(*(transport.run() for transport in transports))


@contextlib.asynccontextmanager
async def _dashboard(
    api: Api, planes: Sequence[Api], outlets: Outlets, port_file: Path | None
) -> AsyncIterator[str]:
    """The file keeps the port that the fabric's first controller got, so that open pages find the next."""
    from ttp_lab.dashboard.server import Server  # a run's own controller need not load it

    if earlier := port_file and port_file.exists() and port_file.read_text():
        outlets = outlets.preferring(int(earlier))
    async with Server(api, outlets.token, planes).serving(outlets.dashboard) as url:
        if port_file and not earlier:
            port_file.write_text(str(urlsplit(url).port))
        yield url


if __name__ == "__main__":
    plan_file = Path(sys.argv[1])
    given = TypeAdapter(list[ControlPlan]).validate_json(plan_file.read_bytes())
    try:
        asyncio.run(serve(given, plan_file.parent))
    except InputError as error:
        sys.exit(str(error))
