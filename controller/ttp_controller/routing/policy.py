"""The user's own policy: a file with `place(fabric, demands)`, `entries(network, switch)` or both."""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType, ModuleType
from typing import Any, NamedTuple

from ttp_controller import placement
from ttp_controller.config import ROUTINGS, ConfigError, PortSpec
from ttp_controller.names import host_name
from ttp_controller.placement import Demand, Fabric, Route
from ttp_controller.view.network import View
from ttp_input.parameters import Spec, with_values


class Host(NamedTuple):
    name: str
    mac: int
    switch: str
    port: int


class Cable(NamedTuple):
    """One direction of a cable between two switches."""

    switch: str
    port: int
    far_switch: str
    far_port: int
    state: str
    """up, down, lossy, slow or drained."""


class Network(NamedTuple):
    """What `entries` is told: all that the controller has found so far, in a fixed order and read-only."""

    switches: Mapping[str, Mapping[int, PortSpec]]
    """Each one's ports by number."""
    hosts: tuple[Host, ...]
    cables: tuple[Cable, ...]

    @classmethod
    def of(cls, view: View) -> "Network":
        ports = view.cabling.ports.values()
        return cls(
            MappingProxyType({name: MappingProxyType(spec.ports) for name, spec in view.switches.items()}),
            tuple(Host(host_name(mac), mac, *host.end) for mac, host in sorted(view.hosts.by_mac.items())),
            tuple(Cable(*port.end, *port.peer.end, port.state) for port in ports if port.peer),
        )


class Policy:
    """The built-in one, or a file's. The file's mistakes are raised as ConfigError, with their line."""

    def __init__(self, routing: str) -> None:
        self._path, values = Spec.of(routing)
        names = {} if routing in ROUTINGS else self._run(values)
        self._place: Callable[..., Any] | None = names.get("place")
        self._entries: Callable[..., Any] | None = names.get("entries")
        if routing not in ROUTINGS and not (self._place or self._entries):
            raise ConfigError(
                f"{routing} must define a function place(fabric, demands) or entries(network, switch)"
            )

    @property
    def has_entries(self) -> bool:
        return self._entries is not None

    def place(self, fabric: Fabric, demands: Sequence[Demand]) -> Sequence[Route | None]:
        if not self._place:
            return placement.place(fabric, demands)
        try:
            routes = [None if way is None else tuple(map(int, way)) for way in self._place(fabric, demands)]
        except Exception as error:
            raise self._located(error) from error
        if len(routes) != len(demands):
            raise ConfigError(f"{self._path}: place gave {len(routes)} routes for {len(demands)} demands")
        for (source, destination, *_), route in zip(demands, routes, strict=True):
            if route is not None and fabric.follow(source, destination, route) is None:
                raise ConfigError(
                    f"{self._path}: the ports {route} don't lead from {source} to {destination}"
                )
        return routes

    def entries(self, network: Network, switch: str) -> Iterator[tuple[str, object]]:
        """A switch's entries, each with the line that yields it, or else with that of the function."""
        assert self._entries
        line = getattr(getattr(self._entries, "__code__", None), "co_firstlineno", 1)
        try:
            given = self._entries(network, switch)
            for entry in given or ():
                frame = given.gi_frame if inspect.isgenerator(given) else None
                is_own = frame and frame.f_code.co_filename == self._path
                yield f"{self._path}:{frame.f_lineno if frame and is_own else line}", entry
        except Exception as error:
            raise self._located(error, f":{line}") from error

    def _run(self, values: Mapping[str, str]) -> dict[str, Any]:
        module = sys.modules["ttp_user_policy"] = ModuleType("ttp_user_policy")
        module.__file__ = self._path
        try:
            program = with_values(Path(self._path).read_bytes(), self._path, values)
            exec(compile(program, self._path, "exec"), vars(module))
            return {name: value for name, value in vars(module).items() if callable(value)}
        except OSError as error:
            raise ConfigError(f"{self._path}: {error.strerror}") from error
        except Exception as error:
            raise self._located(error) from error

    def _located(self, error: Exception, otherwise: str = "") -> ConfigError:
        frames = [
            frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == self._path
        ]
        line = f":{frames[-1].lineno}" if frames else otherwise
        return ConfigError(f"{self._path}{line}: {type(error).__name__}: {error}")
