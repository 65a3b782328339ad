"""One live switch: its ports, and the pipelines that come and go in it."""

import logging
import socket
from pathlib import Path

from ttp_switch.live import pcap
from ttp_switch.live.config import ConfigError, PortStats, SwitchConfig
from ttp_switch.live.engine import Engine, Node
from ttp_switch.live.forwarding import MAX_FRAME_BYTES
from ttp_switch.p4runtime.device import Device
from ttp_switch.p4runtime.errors import Code, P4RuntimeError, invalid
from ttp_switch.p4runtime.schema import Schema
from ttp_switch.pipeline import Pipeline
from ttp_switch.records import PORT_COUNT
from ttp_switch.switch import Switch

log = logging.getLogger(__name__)


class LiveChassis:
    """For the host's control thread alone."""

    def __init__(self, config: SwitchConfig, engine: Engine) -> None:
        self.config = config
        self.node = Node()
        self.interfaces: dict[int, int] = {}  # the kernel's index, by port
        self._engine = engine
        self._boot_ps = engine.now_ps()
        self._switch: Switch | None = None
        self._device: Device | None = None
        self._limits: dict[tuple[int, int | None, str], int] = {}
        self._up_ports = set(config.ports)
        self._readers: dict[int, pcap.Reader] = {}
        self._writers: list[pcap.Writer] = []
        self._reported: set[str] = set()
        for port in config.ports:
            self.set_port(port, config.queue_rate, config.queue_depth)
        if config.cpu_port is not None:
            self.node.ports["is_cpu"][config.cpu_port] = True
        if config.use_files:
            self._readers = {
                port: pcap.Reader(Path(f"{name}_in.pcap")) for port, name in config.interfaces.items()
            }
        else:
            self.interfaces = {port: _index_of(name) for port, name in config.interfaces.items()}

    def open_ports(self) -> None:
        ports, folder = self.node.ports, self.config.capture_folder
        for port, name in self.config.interfaces.items():
            if self.config.use_files:
                ports["capture_out"][port] = self._capture(Path(f"{name}_out.pcap"))
            elif folder:
                ports["capture_in"][port] = self._capture(folder / f"{name}_in.pcap")
                ports["capture_out"][port] = self._capture(folder / f"{name}_out.pcap")
        for port, index in self.interfaces.items():
            ports["link"][port] = (socket.AF_PACKET, 0, index, 0)
        if self.interfaces:
            self._engine.wire().attach(self.interfaces.values())

    def _capture(self, path: Path) -> int:
        self._writers.append(pcap.Writer(path))
        return self._writers[-1].address

    def queue_files(self) -> None:
        for port, reader in self._readers.items():
            self.node.ports["input"][port] = reader.address

    def close_ports(self) -> None:
        """For when the engine no longer serves the node."""
        if self.interfaces and self.node.ports["link"]["interface"].any():
            self._engine.wire().detach(self.interfaces.values())
        self.report_problems()
        for writer in self._writers:
            writer.close()

    def report_problems(self) -> None:
        files: list[pcap.Reader | pcap.Writer] = [*self._readers.values(), *self._writers]
        for file in files:
            if (problem := file.problem()) and problem not in self._reported:
                self._reported.add(problem)
                log.error("%s", problem)

    def new_switch(self, pipeline: Pipeline) -> Switch:
        config = self.config
        switch = Switch(
            pipeline,
            self._engine.pool,
            queues=config.priority_queues,
            discipline=config.discipline,
            seed=config.seed,
            drop_port=config.drop_port,
            boot_ps=self._boot_ps,
        )
        switch.flush()  # loads its code now, and not later with the engine held
        return switch

    def new_device(self, pipeline: Pipeline, schema: Schema) -> Device:
        return Device(self.new_switch(pipeline), schema, self._engine, self._engine.now_ps)

    def activate(self, device: Device) -> None:
        for port in range(PORT_COUNT):
            device.set_port_up(port, port in self._up_ports)
        self.run(device.switch)
        self._device = device

    def run(self, switch: Switch | None) -> None:
        """What the former switch had queued is lost."""
        for (port, priority, name), value in self._limits.items():
            if switch:
                switch.set_port(port, priority=priority, **{name: value})
        with self._engine:
            if self._switch:
                self._switch.flush()
            self.node.record["switch"] = switch.address if switch else 0
            self.node.record["digests_announced"] = 0
        self._switch, self._device = switch, None

    def inject(self, frame: bytes) -> None:
        if self.config.cpu_port is None:
            raise P4RuntimeError(
                Code.FAILED_PRECONDITION, "the switch has no CPU port: start it with --cpu-port"
            )
        if not 0 < len(frame) <= MAX_FRAME_BYTES:
            raise invalid(f"a frame has 1 to {MAX_FRAME_BYTES} bytes")
        if not self._engine.inject(int(self.node.addresses[self.config.cpu_port]), frame):
            raise P4RuntimeError(
                Code.RESOURCE_EXHAUSTED, "packet-outs come faster than the switch takes them"
            )

    def set_port(self, port: int, rate: int | None, depth: int | None, priority: int | None = None) -> None:
        limits = {name: value for name, value in (("rate", rate), ("depth", depth)) if value is not None}
        if port not in self.config.ports:
            raise ConfigError(f"the switch has no port {port}")
        if not (0 <= (rate or 0) < 2**63 and 0 <= (depth or 0) < 2**31):
            raise ConfigError("a rate or a depth is out of range")
        if self._switch:
            with self._engine:
                self._switch.set_port(port, priority=priority, **limits)
            self._engine.look_again()
        for name, value in limits.items():
            self._limits.pop((port, priority, name), None)  # so that they are set again in this order
            self._limits[port, priority, name] = value

    def set_carrier(self, port: int, up: bool) -> None:
        self._up_ports = self._up_ports | {port} if up else self._up_ports - {port}
        if self._device:
            self._device.set_port_up(port, up)

    def port_stats(self) -> dict[int, PortStats]:
        if not self._switch:
            return dict.fromkeys(self.config.ports, PortStats(0, 0, 0, 0))
        ports = self._switch.ports
        return {
            port: PortStats(*(int(ports[port][f]) for f in PortStats._fields)) for port in self.config.ports
        }


def _index_of(interface: str) -> int:
    try:
        return socket.if_nametoindex(interface)
    except OSError:
        raise ConfigError(f"there is no network interface named {interface!r}") from None
