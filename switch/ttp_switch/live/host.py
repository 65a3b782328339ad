"""Many live switches in one process: one thread forwards their frames, another serves their P4Runtime."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from typing import Any, Self, TypeVar

from ttp_switch.errors import ProgramError
from ttp_switch.live.carrier import CarrierWatch
from ttp_switch.live.chassis import LiveChassis
from ttp_switch.live.config import ConfigError, PortStats, SwitchConfig
from ttp_switch.live.engine import Engine
from ttp_switch.live.forwarding import MAX_INTERFACES
from ttp_switch.p4runtime.server import start_server
from ttp_switch.p4runtime.service import Service
from ttp_switch.pipeline import Pipeline

T = TypeVar("T")


class LiveSwitch:
    """Any thread may call its methods. `address` is where it serves P4Runtime."""

    def __init__(self, host: "SwitchHost", chassis: LiveChassis) -> None:
        self.address = chassis.config.address
        self._host = host
        self._chassis = chassis
        self._service = Service(chassis.config.device_id, chassis)
        self._server: Any = None

    def set_port(
        self, port: int, rate: int | None = None, depth: int | None = None, priority: int | None = None
    ) -> None:
        """`rate` is in bits a second (`wire`) or frames a second (`packets`); 0 is unlimited.

        `depth` is in frames, for each priority or for the one given. Both outlast pipelines.
        """
        self._host._call(self._chassis.set_port, port, rate, depth, priority)

    def port_stats(self) -> dict[int, PortStats]:
        return self._host._call(self._chassis.port_stats)

    def play_files(self) -> None:
        """Start reading the input files of a switch that has `use_files`."""
        self._host._call(self._chassis.queue_files)
        self._host._call(self._host._serve)


class SwitchHost:
    """Its switches are all in the network namespace that it was made in. Any thread may call its methods."""

    def __init__(self) -> None:
        self._engine = Engine()
        self._switches: list[LiveSwitch] = []
        self._by_port: dict[int, LiveSwitch] = {}
        self._changing = asyncio.Lock()
        self._loop = asyncio.new_event_loop()
        self._loop.add_reader(self._engine.bell, self._read_messages)
        self._thread = threading.Thread(target=self._loop.run_forever, name="p4runtime", daemon=True)
        self._thread.start()
        self._carriers = self._call(CarrierWatch, self._check_carriers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def add(self, config: SwitchConfig, pipeline: Pipeline | None = None) -> LiveSwitch:
        """Start a switch. With a pipeline, it forwards by the program's own entries until a client sets one.

        It listens before the forwarding loop is compiled. Calls and frames wait for that, and are not lost.
        """
        return self._await(self._add(config, pipeline))

    def remove(self, switch: LiveSwitch) -> None:
        """Stop a switch. Adding its config again reboots it empty."""
        self._await(self._remove(switch))

    def lost_frames(self) -> int:
        """Frames lost outside any switch: the process did not keep up, or they were too long."""
        return self._call(self._engine.lost_frames)

    def close(self) -> None:
        for switch in list(self._switches):
            self.remove(switch)
        self._call(self._carriers.close)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._engine.close()

    async def _add(self, config: SwitchConfig, pipeline: Pipeline | None) -> LiveSwitch:
        async with self._changing:
            chassis = LiveChassis(config, self._engine)
            self._check_free(chassis)
            switch = LiveSwitch(self, chassis)
            switch._server, switch.address = await start_server(switch._service, config.address, config.tls)
            try:
                chassis.open_ports()
                if pipeline:
                    chassis.run(chassis.new_switch(pipeline))
            except (ConfigError, ProgramError, OSError):
                await switch._server.stop(None)
                chassis.close_ports()
                raise
            self._switches.append(switch)
            self._serve()
            self._check_carriers()
            return switch

    def _check_free(self, chassis: LiveChassis) -> None:
        others = [switch._chassis for switch in self._switches]
        taken = {index for other in others for index in other.interfaces.values()}
        for port, index in chassis.interfaces.items():
            if index in taken:
                raise ConfigError(f"another switch has the interface {chassis.config.interfaces[port]}")
        if any(switch.address == chassis.config.address for switch in self._switches):
            raise ConfigError(f"another switch has the address {chassis.config.address}")
        if sum(len(each.config.interfaces) for each in [*others, chassis]) > MAX_INTERFACES:
            raise ConfigError(f"one process serves at most {MAX_INTERFACES} interfaces")

    async def _remove(self, switch: LiveSwitch) -> None:
        async with self._changing:
            self._switches.remove(switch)
            await switch._server.stop(None)
            switch._service.close()
            switch._chassis.run(None)
            self._serve()
            self._read_messages()  # before another switch can be given the same addresses
            switch._chassis.close_ports()

    def _serve(self) -> None:
        self._engine.serve(switch._chassis.node for switch in self._switches)
        self._by_port = {
            int(switch._chassis.node.addresses[port]): switch
            for switch in self._switches
            for port in (0, *switch._chassis.config.ports)
        }

    def _read_messages(self) -> None:
        noticed = set()
        for address, frame in self._engine.take_messages():
            if switch := self._by_port.get(address):
                if frame:
                    switch._service.packet_in(frame)
                else:
                    noticed.add(switch)
        for switch in noticed:
            switch._service.notify()
            switch._chassis.report_problems()

    def _check_carriers(self) -> None:
        for chassis in (switch._chassis for switch in self._switches):
            for port in chassis.interfaces:
                chassis.set_carrier(port, self._carriers.is_up(chassis.config.interfaces[port]))

    def _call(self, function: Callable[..., T], *arguments: Any) -> T:
        async def call() -> T:
            return function(*arguments)

        return self._await(call())

    def _await(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()
