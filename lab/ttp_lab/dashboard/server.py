"""The page, the API and the metrics over HTTP, in the controller's own loop."""

import asyncio
import contextlib
import ipaddress
import secrets
from collections.abc import AsyncIterator, Sequence
from functools import partial
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import generate_latest

from ttp_controller.config import ROUTINGS
from ttp_input import units
from ttp_input.errors import InputError
from ttp_lab.dashboard import feed
from ttp_lab.dashboard.controls import control_routes
from ttp_lab.dashboard.page import page
from ttp_lab.errors import LiveError
from ttp_lab.observe import serving
from ttp_lab.observe.api import Api
from ttp_lab.observe.metrics import Metrics
from ttp_lab.observe.outlets import LOOPBACK, TOKEN_HEADER, TOKEN_VARIABLE, Address

MAX_BODY_BYTES = 16_000_000
HOW_TO_GIVE = f"set {TOKEN_VARIABLE} to it for a command, or send it in the header {TOKEN_HEADER}"
HOW_TO_TAKE = f"take it from /api/token, and send it in the header {TOKEN_HEADER}"
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # no page can lay its own buttons over ours
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Server:
    def __init__(self, api: Api, secret: str = "", planes: Sequence[Api] = ()) -> None:
        """`secret` is the operator's token. `planes` are all planes' controllers, this one among them."""
        self._api, self._planes, self._secret = api, list(planes) or [api], secret
        self.feed = api.shell.call(partial(feed.Feed, api.controller, api.ledger, api.injected))
        self._controls = control_routes(api.owner) if api.owner else []
        self._token = self._secret or secrets.token_urlsafe(24)
        self._own_name = ""
        place = {"plane": self._planes.index(api) + 1, "planes": len(self._planes)}
        self._page = page({"live": {"routings": ROUTINGS, "controls": bool(api.owner), **place}})

    @contextlib.asynccontextmanager
    async def serving(self, places: Sequence[Address]) -> AsyncIterator[str]:
        """At the first of these places that is free. Gives its URL."""
        sampling = asyncio.create_task(self._keep_sampling())
        # A fault in it is logged, and the controller goes on.
        sampling.add_done_callback(lambda task: task.cancelled() or task.result())
        try:
            async with serving.runner(self._routes(), self._guard, max_body_bytes=MAX_BODY_BYTES) as runner:
                yield await self._listen(runner, places)
        finally:
            sampling.cancel()

    async def _keep_sampling(self) -> None:
        while True:
            await asyncio.sleep(feed.INTERVAL_S)
            await self._api.injected.refresh()
            self._api.shell.call(self.feed.sample)

    async def _listen(self, runner: web.AppRunner, places: Sequence[Address]) -> str:
        for place in places:
            try:
                await web.TCPSite(runner, *place).start()
            except (OSError, UnicodeError) as error:
                problem = f"cannot serve the dashboard at {place}: {error}"
            else:
                self._own_name = place.host
                host = LOOPBACK if place.host in ("0.0.0.0", "::") else place.host
                return f"http://{Address(host, runner.addresses[0][1])}/"
        raise InputError(problem)

    def _routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", self._index),
            *(web.get(f"/plane/{n}", partial(_go_to, api)) for n, api in enumerate(self._planes, 1)),
            web.get("/healthz", self._health),
            web.get("/metrics", self._metrics),
            web.get("/api/frames", self._frames),
            web.get("/api/token", self._hand_out_token),
            *self._api.routes(),
            *self._controls,
        ]

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if refusal := self._refusal(request):
            return web.Response(status=403, text=refusal, headers=HEADERS)
        response = await handler(request)
        response.headers.update(HEADERS)
        return response

    def _refusal(self, request: web.Request) -> str | None:
        if not self._is_own(request.host):
            return "use this controller's IP address, or the name that --dashboard gave it"
        if request.headers.get("Origin", f"http://{request.host}").partition("://")[2] != request.host:
            return "other web pages may not use this controller"
        given = request.headers.get(TOKEN_HEADER, "").encode(errors="replace")
        if request.method not in ("GET", "HEAD") and not secrets.compare_digest(given, self._token.encode()):
            cause = (
                "that is not this controller's token" if given else "a command needs the controller's token"
            )
            return f"{cause}; {HOW_TO_GIVE if self._secret else HOW_TO_TAKE}"
        return None

    def _is_own(self, host: str) -> bool:
        """A site can point its own name at this machine, but its name has a dot and is no IP address."""
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0].lower()
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return "." not in name or name == self._own_name
        return True

    async def _index(self, _: web.Request) -> web.Response:
        return web.Response(text=self._page, content_type="text/html")

    async def _health(self, _: web.Request) -> web.Response:
        controller = self._api.controller
        if missing := len(controller.view.switches) - len(controller.online):
            raise LiveError(f"{missing} switches are not connected")
        if not controller.ready:
            raise LiveError("the switches are being programmed")
        return web.Response(text="ready")

    async def _metrics(self, _: web.Request) -> web.Response:
        api = self._api
        await api.read_counters()
        metrics = api.shell.call(partial(Metrics, api.controller, api.ledger))
        body = await asyncio.to_thread(generate_latest, metrics)
        return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})

    async def _frames(self, request: web.Request) -> web.Response:
        count = units.whole(request.query.get("count", 0), "count")
        return web.json_response(text=self.feed.since(request.query.get("session", ""), count))

    async def _hand_out_token(self, _: web.Request) -> web.Response:
        if self._secret:
            return web.Response(status=403, text=f"this controller was started with a token; {HOW_TO_GIVE}")
        return web.json_response({"token": self._token})


async def _go_to(api: Api, request: web.Request) -> web.Response:
    """Another plane's page, by the name under which the browser knows this machine."""
    if api.url is None:
        raise LiveError("that plane's controller is starting")
    there = request.url.origin().with_port(urlsplit(api.url).port)
    return web.Response(status=302, headers={"Location": str(there)})
