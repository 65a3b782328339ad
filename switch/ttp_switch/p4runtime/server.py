"""The P4Runtime service on gRPC. It runs in one asyncio loop, so no two requests overlap."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import Any

import grpc
from finsy.proto import p4r, p4r_grpc, rpc_status

from ttp_switch.codegen.machine import MAX_COMPILE_S
from ttp_switch.p4runtime.arbitration import Client
from ttp_switch.p4runtime.errors import Code, P4RuntimeError, UpdateError
from ttp_switch.p4runtime.service import Service
from ttp_switch.p4runtime.tls import Tls

API_VERSION = "1.4.0"
MAX_REQUEST_BYTES = 64 << 20
MAX_UNREAD_MESSAGES = 4096
# Clients refuse messages above 4 MB unless told otherwise.
_RESPONSE_BYTES = 1 << 20


class ServerError(ValueError):
    """The server could not start."""


async def start_server(service: Service, address: str, tls: Tls | None = None) -> tuple[Any, str]:
    """Start serving at `host:port` or `unix:path`. Gives the server, and the address with port 0 resolved."""
    options = [
        ("grpc.so_reuseport", 0),  # or two servers could share a port, and each get some of the clients
        ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
        ("grpc.server_max_unrequested_time_in_server", MAX_COMPILE_S),  # calls wait while a switch starts
    ]
    server = grpc.aio.server(options=options)
    p4r_grpc.add_P4RuntimeServicer_to_server(_Servicer(service), server)  # type: ignore[arg-type]
    try:
        if tls:
            credentials = grpc.ssl_server_credentials(
                [(tls.key, tls.certificate)], tls.client_ca, require_client_auth=tls.client_ca is not None
            )
            port = server.add_secure_port(address, credentials)
        else:
            port = server.add_insecure_port(address)
    except RuntimeError:
        causes = "it is in use or malformed" + (
            ", or the certificate and key are not a PEM pair" if tls else ""
        )
        raise ServerError(f"cannot serve P4Runtime at {address}: {causes}") from None
    await server.start()
    return server, f"{address.removesuffix(':0')}:{port}" if address.endswith(":0") else address


class _Servicer:
    def __init__(self, service: Service) -> None:
        self._service = service

    async def Capabilities(
        self, _request: p4r.CapabilitiesRequest, _context: Any
    ) -> p4r.CapabilitiesResponse:
        return p4r.CapabilitiesResponse(p4runtime_api_version=API_VERSION)

    async def SetForwardingPipelineConfig(
        self, request: p4r.SetForwardingPipelineConfigRequest, context: Any
    ) -> p4r.SetForwardingPipelineConfigResponse:
        async with _refusals(context):
            await self._service.set_pipeline(request)
        return p4r.SetForwardingPipelineConfigResponse()

    async def GetForwardingPipelineConfig(
        self, request: p4r.GetForwardingPipelineConfigRequest, context: Any
    ) -> p4r.GetForwardingPipelineConfigResponse:
        async with _refusals(context):
            return self._service.get_pipeline(request)

    async def Write(self, request: p4r.WriteRequest, context: Any) -> p4r.WriteResponse:
        async with _refusals(context):
            errors = self._service.write(request)
        await _report(context, errors, len(request.updates))
        return p4r.WriteResponse()

    async def Read(self, request: p4r.ReadRequest, context: Any) -> AsyncIterator[p4r.ReadResponse]:
        async with _refusals(context):
            entities, errors = self._service.read(request)
        response, size = p4r.ReadResponse(), 0
        for entity in entities:
            if size > _RESPONSE_BYTES:
                yield response
                response, size = p4r.ReadResponse(), 0
            response.entities.append(entity)
            size += entity.ByteSize()
        yield response
        await _report(context, errors, len(request.entities))

    async def StreamChannel(
        self, requests: AsyncIterator[p4r.StreamMessageRequest], context: Any
    ) -> AsyncIterator[p4r.StreamMessageResponse]:
        outbox: asyncio.Queue[p4r.StreamMessageResponse | None] = asyncio.Queue()

        def send(message: p4r.StreamMessageResponse) -> None:
            # A client that reads too slowly loses packets well before it loses news of the election.
            if outbox.qsize() < MAX_UNREAD_MESSAGES * (2 if message.HasField("arbitration") else 1):
                outbox.put_nowait(message)

        listener = asyncio.create_task(self._listen(Client(send), requests))
        listener.add_done_callback(lambda _: outbox.put_nowait(None))
        try:
            while (message := await outbox.get()) is not None:
                yield message
            async with _refusals(context):
                await listener
        finally:
            listener.cancel()

    async def _listen(self, client: Client, requests: AsyncIterator[p4r.StreamMessageRequest]) -> None:
        try:
            async for request in requests:
                self._service.stream_message(client, request)
        finally:
            self._service.arbiter.leave(client)


@contextlib.asynccontextmanager
async def _refusals(context: Any) -> AsyncIterator[None]:
    try:
        yield
    except P4RuntimeError as error:
        await context.abort(grpc.StatusCode[error.code.name], str(error)[:1000])
        raise


async def _report(context: Any, errors: Sequence[UpdateError], batch_size: int) -> None:
    """End a batch that failed in part: the status holds one `p4.v1.Error` for each item, in order."""
    if not errors:
        return
    summary = f"{len(errors)} of {batch_size} failed; number {errors[0].index + 1}: {errors[0].message}"
    status = rpc_status.Status(code=Code.UNKNOWN, message=summary)
    failed = {error.index: p4r.Error(canonical_code=error.code, message=error.message) for error in errors}
    success = p4r.Error()
    for index in range(batch_size):
        status.details.add().Pack(failed.get(index, success))
    details = ("grpc-status-details-bin", status.SerializeToString())
    await context.abort(grpc.StatusCode.UNKNOWN, summary, (details,))
