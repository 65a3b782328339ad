"""Functions as routes of the HTTP API, and the Unix sockets that serve them.

A socket asks for no token: it lies in the fabric's folder, which only the fabric's user can enter.
"""

import asyncio
import contextlib
import inspect
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from aiohttp import web
from pydantic import ValidationError, validate_call

from ttp_input.errors import InputError, shown
from ttp_lab.errors import LiveError, is_bad_input
from ttp_lab.observe.client import to_json

Function = Callable[..., Any]


def routes(queries: Iterable[Function] = (), commands: Iterable[Function] = ()) -> list[web.RouteDef]:
    """`GET` or `POST /api/NAME` for each function. Its annotations check and convert the arguments."""
    return [*(_route("GET", each) for each in queries), *(_route("POST", each) for each in commands)]


def _route(method: str, function: Function) -> web.RouteDef:
    name, checked = function.__name__, validate_call(function)

    async def handle(request: web.Request) -> web.Response:
        try:
            answer = checked(**(await _body(request) if method == "POST" else dict(request.query)))
            return web.json_response(await answer if inspect.isawaitable(answer) else answer, dumps=to_json)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{name}: {shown('.'.join(map(str, first['loc'])))}: {first['msg']}") from None

    return web.route(method, f"/api/{name}", handle)


async def _body(request: web.Request) -> dict[str, Any]:
    with contextlib.suppress(ValueError, LookupError, RecursionError):
        if isinstance(arguments := await request.json(), dict):
            return arguments
    raise InputError("the body must be a JSON object")


@web.middleware
async def _errors_as_statuses(request: web.Request, handler: Function) -> Any:
    try:
        return await handler(request)
    except (ValueError, LiveError) as error:
        if isinstance(error, ValueError) and not is_bad_input(error):
            raise
        return web.Response(status=503 if isinstance(error, LiveError) else 400, text=str(error))


@contextlib.asynccontextmanager
async def runner(
    table: Iterable[web.RouteDef], *guards: Function, max_body_bytes: int = 0
) -> AsyncIterator[web.AppRunner]:
    """It listens nowhere yet. A `max_body_bytes` of 0 is no limit."""
    application = web.Application(middlewares=[*guards, _errors_as_statuses], client_max_size=max_body_bytes)
    application.add_routes(table)
    made = web.AppRunner(application, access_log=None, shutdown_timeout=0.5)
    await made.setup()
    try:
        yield made
    finally:
        await made.cleanup()


@contextlib.asynccontextmanager
async def on_socket(path: Path, table: Iterable[web.RouteDef]) -> AsyncIterator[None]:
    async with runner(table) as made:
        await web.UnixSite(made, path).start()
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


@contextlib.contextmanager
def in_thread(path: Path, table: Iterable[web.RouteDef]) -> Iterator[None]:
    """For a process that has no event loop. Plain functions are called one at a time."""
    stack = contextlib.AsyncExitStack()
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        try:
            asyncio.run_coroutine_threadsafe(stack.enter_async_context(on_socket(path, table)), loop).result()
            yield
        finally:
            asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
