"""What the page can do to a fabric of `ttpfabric up`. The fabric's owner does it."""

import asyncio
import time
from typing import Any

from aiohttp import web

from ttp_lab.dashboard.feed import Feed
from ttp_lab.observe import serving
from ttp_lab.observe.client import Client


def control_routes(owner: Client, feed: Feed) -> list[web.RouteDef]:
    """Each waits for the owner in a thread, and so never holds up the controller."""

    async def incast(mode: object = None) -> Any:
        return await asyncio.to_thread(owner.command, "incast", mode=mode)

    async def cable(cable: str, cut: bool = True) -> Any:
        answer = await asyncio.to_thread(owner.command, "cable", cable=cable, cut=cut)
        feed.note("fault", f"{answer['text']}: the operator asked for it", time.monotonic_ns())
        return answer

    async def incast_state(_: web.Request) -> web.Response:
        """A GET needs no token, so it takes no mode."""
        return web.json_response(await incast())

    return [web.get("/api/incast", incast_state), *serving.routes(commands=[incast, cable])]
