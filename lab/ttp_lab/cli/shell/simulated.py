"""One switch of a simulated fabric, served over real gRPC."""

import asyncio
import tempfile
from collections.abc import Callable

from finsy.proto import p4r

from ttp_input.errors import InputError, unknown
from ttp_lab.cli.shell.program import interrupts_left_to_shell
from ttp_lab.results.measurements import Observer
from ttp_lab.scenario.model import Scenario
from ttp_lab.sim.fabric import SimFabric
from ttp_lab.sim.target import Experiment
from ttp_switch.p4runtime.device import Device
from ttp_switch.p4runtime.errors import Code, P4RuntimeError, invalid
from ttp_switch.p4runtime.schema import Schema
from ttp_switch.p4runtime.server import start_server
from ttp_switch.p4runtime.service import Loaded, Service
from ttp_switch.pipeline import Pipeline

AFTER_PACKET_OUT_S = 0.01


class _Chassis:
    """Virtual time stands still, but for a while after each packet-out."""

    def __init__(self, fabric: SimFabric, name: str) -> None:
        self._fabric, self._name = fabric, name

    def new_device(self, _pipeline: Pipeline, _schema: Schema, /) -> Device:
        raise P4RuntimeError(Code.UNIMPLEMENTED, "a simulated fabric keeps the program that it started with")

    def activate(self, _device: Device, /) -> None:
        raise AssertionError("there is never a new device")

    def inject(self, frame: bytes) -> None:
        try:
            self._fabric.network.send_to_cpu_port(self._name, frame)
        except ValueError as error:
            raise invalid(str(error)) from None
        self._fabric.run_for(AFTER_PACKET_OUT_S)


def serve_after(scenario: Scenario, name: str, client: Callable[[str, int], int]) -> int:
    """Run the scenario, stop its controller, and serve the switch while `client(address, device_id)` runs."""
    switches = scenario.topology.switches
    if name not in switches:
        raise InputError(unknown("switch", name, switches))
    fabric = SimFabric(scenario)
    Experiment(fabric, Observer()).run()
    for plane in fabric.planes:
        plane.kill()
    if name not in fabric.devices:
        raise InputError(f"the scenario leaves {name} stopped")
    with interrupts_left_to_shell():
        return asyncio.run(_serve(fabric, name, switches.index(name) + 1, client))


async def _serve(fabric: SimFabric, name: str, device_id: int, client: Callable[[str, int], int]) -> int:
    config = p4r.ForwardingPipelineConfig(p4info=fabric.program.p4info, p4_device_config=fabric.program.json)
    service = Service(device_id, _Chassis(fabric, name), Loaded(config, fabric.devices[name]))
    fabric.timeline.listen(fabric.network.end(name, 0), lambda frame: service.packet_in(frame.data))
    with tempfile.TemporaryDirectory(prefix="ttpfabric-") as folder:
        server, address = await start_server(service, f"unix:{folder}/switch.sock")
        try:
            return await asyncio.to_thread(client, address, device_id)
        finally:
            await server.stop(None)
