"""What P4Runtime's calls mean for one switch: its clients, its pipeline and its stream."""

import asyncio
import contextlib
import functools
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Protocol

from finsy.proto import p4i, p4r

from ttp_switch.errors import ProgramError
from ttp_switch.p4runtime.arbitration import Arbiter, Client
from ttp_switch.p4runtime.device import Device
from ttp_switch.p4runtime.device_config import program_text
from ttp_switch.p4runtime.errors import Code, P4RuntimeError, UpdateError, invalid
from ttp_switch.p4runtime.reconcile import copy_state
from ttp_switch.p4runtime.schema import Schema
from ttp_switch.p4runtime.translation import with_program_widths
from ttp_switch.pipeline import Pipeline

_Set, _Get = p4r.SetForwardingPipelineConfigRequest, p4r.GetForwardingPipelineConfigRequest
_WITH_CONFIG = (_Set.VERIFY, _Set.VERIFY_AND_SAVE, _Set.VERIFY_AND_COMMIT, _Set.RECONCILE_AND_COMMIT)

# One at a time, so that switches that are sent one program together compile it once.
_compiler = ThreadPoolExecutor(1, "compiler")
_pipeline = functools.lru_cache(maxsize=4)(Pipeline)


@functools.lru_cache(maxsize=4)
def _schema(p4info: bytes) -> Schema:
    return Schema(p4i.P4Info.FromString(p4info))


class Chassis(Protocol):
    """What outlasts pipelines: the ports, and whatever moves their frames."""

    def new_device(self, pipeline: Pipeline, schema: Schema, /) -> Device:
        """An empty switch, not yet given any frame."""

    def activate(self, device: Device, /) -> None:
        """Give it the frames from now on."""

    def inject(self, frame: bytes) -> None:
        """Receive a frame on the CPU port, or raise `P4RuntimeError`."""


class Loaded(NamedTuple):
    config: p4r.ForwardingPipelineConfig
    device: Device


class Service:
    """All methods are for the thread of the asyncio loop that serves it."""

    def __init__(self, device_id: int, chassis: Chassis, running: Loaded | None = None) -> None:
        self.arbiter = Arbiter(device_id)
        self._chassis = chassis
        self._running = running
        self._saved: Loaded | None = None
        self._timer: asyncio.TimerHandle | None = None

    async def set_pipeline(self, request: p4r.SetForwardingPipelineConfigRequest) -> None:
        self.arbiter.check_primary(request)
        if request.action in _WITH_CONFIG:
            device = await self._prepare(request.config)
            self.arbiter.check_primary(request)  # compiling took a while
            if request.action == _Set.RECONCILE_AND_COMMIT and self._running:
                copy_state(self._running.device, device)
            if request.action != _Set.VERIFY:
                self._saved = Loaded(request.config, device)
        elif request.action != _Set.COMMIT or request.HasField("config"):
            raise invalid("the action is unknown, or is COMMIT with a config")
        if request.action not in (_Set.VERIFY, _Set.VERIFY_AND_SAVE):
            if not self._saved:
                raise P4RuntimeError(Code.NOT_FOUND, "no config has been saved")
            self._running, self._saved = self._saved, None
            self._chassis.activate(self._running.device)
            self.notify()

    async def _prepare(self, config: p4r.ForwardingPipelineConfig) -> Device:
        if not config.HasField("p4info") or not config.p4_device_config:
            raise invalid("a config needs a P4Info, and p4c's BMv2 JSON as its p4_device_config")
        try:
            loop = asyncio.get_running_loop()
            pipeline = await loop.run_in_executor(_compiler, _pipeline, program_text(config.p4_device_config))
            p4info = with_program_widths(config.p4info, pipeline.program)
            schema = _schema(p4info.SerializeToString(deterministic=True))
            return self._chassis.new_device(pipeline, schema)
        except ProgramError as error:
            raise invalid(str(error)) from None

    def get_pipeline(
        self, request: p4r.GetForwardingPipelineConfigRequest
    ) -> p4r.GetForwardingPipelineConfigResponse:
        self.arbiter.check_device(request.device_id)
        if request.response_type not in _Get.ResponseType.values():
            raise invalid("the response type is unknown")
        loaded = self._saved or self._running
        response = p4r.GetForwardingPipelineConfigResponse(config=loaded and loaded.config)
        if loaded and request.response_type not in (_Get.ALL, _Get.P4INFO_AND_COOKIE):
            response.config.ClearField("p4info")
        if loaded and request.response_type not in (_Get.ALL, _Get.DEVICE_CONFIG_AND_COOKIE):
            response.config.ClearField("p4_device_config")
        return response

    def write(self, request: p4r.WriteRequest) -> list[UpdateError]:
        self.arbiter.check_primary(request)
        device = self._addressed()
        if request.atomicity != p4r.WriteRequest.CONTINUE_ON_ERROR:
            raise P4RuntimeError(Code.UNIMPLEMENTED, "as on BMv2, a batch is not atomic")
        errors = device.write(request.updates)
        self.notify()
        return errors

    def read(self, request: p4r.ReadRequest) -> tuple[list[p4r.Entity], list[UpdateError]]:
        self.arbiter.check_device(request.device_id)
        device = self._addressed()
        entities, errors = [], []
        for index, query in enumerate(request.entities):
            try:
                entities += device.read([query])
            except P4RuntimeError as error:
                errors.append(UpdateError(index, error.code, str(error)))
        return entities, errors

    def stream_message(self, client: Client, request: p4r.StreamMessageRequest) -> None:
        """An error raised here ends the stream; any other is sent down it."""
        if request.HasField("arbitration"):
            self.arbiter.update(client, request.arbitration)
            if self._running and client in self.arbiter.primaries():
                self._running.device.digests.forget_sent()
            return
        try:
            self._from_primary(client, request)
        except P4RuntimeError as refusal:
            error = p4r.StreamError(canonical_code=refusal.code, message=str(refusal))
            if request.HasField("packet"):
                error.packet_out.packet_out.CopyFrom(request.packet)
            elif request.HasField("digest_ack"):
                error.digest_list_ack.digest_list_ack.CopyFrom(request.digest_ack)
            else:
                error.other.SetInParent()
            client.send(p4r.StreamMessageResponse(error=error))

    def _from_primary(self, client: Client, request: p4r.StreamMessageRequest) -> None:
        if client not in self.arbiter.primaries():
            raise P4RuntimeError(Code.PERMISSION_DENIED, "only the primary client may send this")
        device = _device(self._running)
        if request.HasField("packet"):
            self._chassis.inject(device.packet_out(request.packet))
        elif request.HasField("digest_ack"):
            device.digests.acknowledge(request.digest_ack)
        else:
            raise P4RuntimeError(Code.UNIMPLEMENTED, "the switch does not know this kind of message")

    def packet_in(self, frame: bytes) -> None:
        """Take a frame that the switch has sent to its CPU port. One too short for its header is lost."""
        with contextlib.suppress(P4RuntimeError):
            self._to_primaries(p4r.StreamMessageResponse(packet=_device(self._running).packet_in(frame)))

    def notify(self) -> None:
        """Send the digests and idle timeouts that are due, and come back for those that will be."""
        self.close()
        if not self._running:
            return
        device = self._running.device
        for message in device.take_notifications():
            self._to_primaries(message)
        if (due_ps := device.next_notification_ps) is not None:
            self._timer = asyncio.get_running_loop().call_later((due_ps - device.clock()) / 1e12, self.notify)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _to_primaries(self, message: p4r.StreamMessageResponse) -> None:
        for client in self.arbiter.primaries():
            client.send(message)

    def _addressed(self) -> Device:
        """Between saving a config and committing it, reads and writes are the saved one's."""
        return _device(self._saved or self._running)


def _device(loaded: Loaded | None) -> Device:
    if not loaded:
        # Clients tell this state from other failures by these words, which are BMv2's.
        raise P4RuntimeError(Code.FAILED_PRECONDITION, "No forwarding pipeline config set for this device")
    return loaded.device
