"""What a live switch is started with."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from ttp_switch.p4runtime.tls import Tls
from ttp_switch.records import MAX_QUEUES, PORT_COUNT


class ConfigError(ValueError):
    """A switch cannot be started or changed as asked."""


@dataclass(frozen=True)
class SwitchConfig:
    """The defaults are simple_switch_grpc's, but for the address, which is loopback.

    `interfaces` names each port's network interface. With `use_files`, interface X is instead the
    pair of files X_in.pcap and X_out.pcap. `capture_folder` gets such a pair for each real interface.
    Every port starts with `queue_rate` and `queue_depth`, as if `LiveSwitch.set_port` had given them.
    """

    interfaces: dict[int, str] = field(default_factory=dict)
    address: str = "127.0.0.1:9559"
    device_id: int = 0
    cpu_port: int | None = None
    drop_port: int = 511
    priority_queues: int = 1
    discipline: Literal["wire", "packets"] = "packets"
    seed: int = 0
    tls: Tls | None = None
    use_files: bool = False
    capture_folder: Path | None = None
    queue_rate: int | None = None
    queue_depth: int | None = None

    def __post_init__(self) -> None:
        for port in [*self.ports, self.drop_port]:
            if not 0 <= port < PORT_COUNT:
                raise ConfigError(f"port {port} is not between 0 and {PORT_COUNT - 1}")
        if not 0 < self.priority_queues <= MAX_QUEUES:
            raise ConfigError(f"a port has 1 to {MAX_QUEUES} priority queues, not {self.priority_queues}")
        if not 0 <= self.device_id < 2**64:
            raise ConfigError(f"the device id {self.device_id} is not an unsigned 64-bit number")
        if self.drop_port in self.ports:
            raise ConfigError(f"port {self.drop_port} is the drop port")
        if self.cpu_port in self.interfaces:
            raise ConfigError(f"port {self.cpu_port} is the CPU port, and cannot have an interface")
        if len(set(self.interfaces.values())) < len(self.interfaces):
            raise ConfigError("two ports have the same interface")

    @property
    def ports(self) -> list[int]:
        return sorted([*self.interfaces, *([] if self.cpu_port is None else [self.cpu_port])])


class PortStats(NamedTuple):
    """Since the pipeline was loaded. `dropped_frames` found their queue full."""

    depth_frames: int
    sent_frames: int
    sent_bytes: int
    dropped_frames: int
