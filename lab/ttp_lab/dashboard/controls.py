"""What the page can do to a fabric of `ttpfabric up`. The fabric's owner does it."""

import asyncio
from typing import Any

from aiohttp import web

from ttp_lab.observe import serving
from ttp_lab.observe.client import Client


def control_routes(owner: Client) -> list[web.RouteDef]:
    """Each waits for the owner in a thread, and so never holds up the controller."""

    async def incast(mode: object = None) -> Any:
        return await asyncio.to_thread(owner.command, "incast", mode=mode)

    async def cable(cable: str, cut: bool = True) -> Any:
        return await asyncio.to_thread(owner.command, "cable", cable=cable, cut=cut)

    async def incast_state(_: web.Request) -> web.Response:
        """A GET needs no token, so it takes no mode."""
        return web.json_response(await incast())

    return [web.get("/api/incast", incast_state), *serving.routes(commands=[incast, cable])]
