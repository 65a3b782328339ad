"""A running controller's API, on its dashboard's port and its socket. See docs/reference/operations.md."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable
from functools import partial
from typing import Annotated, Protocol, TypeVar

from aiohttp.web import RouteDef
from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

from ttp_controller.config import ROUTINGS
from ttp_controller.core import Controller
from ttp_controller.names import end_name, host_name
from ttp_input.errors import InputError, shown, unknown
from ttp_lab.observe import ports, queries, serving
from ttp_lab.observe.client import Client
from ttp_lab.observe.injected import InjectedFaults
from ttp_lab.observe.ledger import UNDECLARED, Ledger
from ttp_lab.observe.queries import Answer
from ttpoe.wire import DATA_VC

T = TypeVar("T")

#: However many ask, a switch's counters are read no more often than this for them.
READ_INTERVAL_NS = 500_000_000
READ_TIMEOUT_S, WRITE_TIMEOUT_S = 2.0, 10.0


class Shell(Protocol):
    """What runs a controller, as `ttp_controller.transport.Transport` does."""

    controller: Controller

    def call(self, event: Callable[[int], T]) -> T: ...


@dataclass(config=ConfigDict(extra="forbid"))
class Transfer:
    src: str
    dst: str
    bytes: Annotated[int, Field(gt=0, le=10**15)]
    vc: Annotated[int, Field(ge=0, le=255)] = DATA_VC


class Api:
    """Its methods run in the controller's own loop. Commands return once the switches have them."""

    def __init__(self, shell: Shell, owner: Client | None = None) -> None:
        """`owner` is that of the fabric, if it is one of `ttpfabric up`."""
        self.shell, self.controller, self._view = shell, shell.controller, shell.controller.view
        self.ledger = Ledger(shell.controller)
        self.owner, self.injected = owner, InjectedFaults(owner)
        self.url: str | None = None
        self._asked_ns: dict[str, int] = {}

    def routes(self) -> list[RouteDef]:
        return serving.routes([self.status, self.trace, self.blame], [self.declare, self.drain, self.routing])

    async def status(self) -> Answer:
        await asyncio.gather(self.read_counters(), self.injected.refresh())
        answer = self.shell.call(partial(queries.status, self.controller, self.ledger))
        injected = [
            {"cable": f"{end_name(a)}-{end_name(b)}", "state": state}
            for a, b, state in self.injected.latest.broken
            if b in self._view.cabling.ports
        ]
        return answer | {"injected_faults": injected, "dashboard": self.url}

    async def trace(self, src: str, dst: str) -> Answer:
        await self.read_counters()
        return self.shell.call(partial(queries.trace, self.controller, self.ledger, src, dst))

    async def blame(self, job: str | None = None, step: int = -1) -> Answer:
        return self.shell.call(partial(queries.blame_jobs, self.controller, self.ledger, job, step))

    async def declare(
        self, job: Annotated[str, Field(min_length=1, max_length=200)], phases: list[list[Transfer]]
    ) -> Answer:
        if job == UNDECLARED or not job.isprintable():
            raise InputError(f"{shown(job)} can't name a job")
        if not any(phases) and job not in self.controller.planner.job_of.values():
            raise InputError(unknown("job", job, self.controller.planner.job_of.values()))
        by_mac = [
            [(ports.mac_of(t.src), ports.mac_of(t.dst), t.vc, t.bytes) for t in each] for each in phases
        ]
        for src in (src for phase in by_mac for src, dst, _, _ in phase if src == dst):
            raise InputError(f"{host_name(src)} can't send to itself")
        written = await self._command(partial(self.controller.declare, job, by_mac))
        planner = self.controller.planner
        macs = {mac for phase in by_mac for each in phase for mac in each[:2]}
        links = [key for key, owner in planner.job_of.items() if owner == job]
        return {
            "job": job,
            "links": len(links),
            "placed_links": sum(key in planner.placements for key in links),
            "unknown_hosts": [host_name(mac) for mac in sorted(macs - self._view.hosts.by_mac.keys())],
            "routing": self._view.options.routing,
            "written": written,
        }

    async def drain(self, what: str, drained: bool = True) -> Answer:
        ends = ports.cables_named(self._view, what)
        subjects: list[tuple[str, int | None]] = [*ends]
        if what.lower() in self._view.switches:
            subjects = [(what.lower(), None)]
        elif not drained:  # it may have been drained by its other end
            subjects += [
                peer.end for end in ends if (peer := ports.far_port(self._view, end)) and peer.drained
            ]

        def drain_all(now_ns: int) -> None:
            for switch, port in subjects:
                self.controller.drain(switch, port, drained, now_ns)

        written = await self._command(drain_all)
        cables = [ports.cable_name(self._view, end) for end in ends]
        return {"cables": cables, "drained": drained, "written": written}

    async def routing(self, routing: str) -> Answer:
        """Never a policy file: whoever can reach the API must not get code run as the controller's user."""
        if routing.lower() not in ROUTINGS:
            raise InputError(unknown("routing", routing, ROUTINGS))
        written = await self._command(partial(self.controller.set_routing, routing.lower()))
        return {"routing": routing.lower(), "written": written}

    async def read_counters(self) -> None:
        """A switch that is slow to answer keeps its earlier readings."""
        counters, online = self._view.counters.of, sorted(self.controller.online)
        self.shell.call(partial(self._poll, online))
        await until(lambda: all(counters[s].read_ns >= self._asked_ns[s] for s in online), READ_TIMEOUT_S)

    def _poll(self, switches: Iterable[str], now_ns: int) -> None:
        asked_ns = self._asked_ns
        due = [
            switch
            for switch in switches
            if switch not in asked_ns or now_ns - asked_ns[switch] > READ_INTERVAL_NS
        ]
        asked_ns.update(dict.fromkeys(due, now_ns))
        self.controller.poll(due)

    async def _command(self, event: Callable[[int], None]) -> bool:
        if not self.controller.online:
            raise InputError("this controller is in charge of no switch; it may be the standby")
        self.shell.call(event)
        return await until(lambda: self.controller.ready, WRITE_TIMEOUT_S)


async def until(is_done: Callable[[], bool], timeout_s: float) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout_s):
            while not is_done():
                await asyncio.sleep(0.01)
    return is_done()
