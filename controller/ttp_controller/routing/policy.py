"""A routing policy of the user's own: a Python file with `place(fabric, demands)`."""

import runpy
import traceback
from collections.abc import Callable, Sequence

from ttp_controller import placement
from ttp_controller.config import ROUTINGS, ConfigError
from ttp_controller.placement import Demand, Fabric, Route

Policy = Callable[[Fabric, Sequence[Demand]], Sequence[Route | None]]


def load_policy(routing: str) -> Policy:
    if routing in ROUTINGS:
        return placement.place
    try:
        place = runpy.run_path(routing).get("place")
    except OSError as error:
        raise ConfigError(f"{routing}: {error.strerror}") from error
    except Exception as error:
        raise _located(routing, error) from error
    if not callable(place):
        raise ConfigError(f"{routing} must define a function place(fabric, demands)")

    def checked(fabric: Fabric, demands: Sequence[Demand]) -> list[Route | None]:
        try:
            routes = [None if route is None else tuple(map(int, route)) for route in place(fabric, demands)]
        except Exception as error:
            raise _located(routing, error) from error
        if len(routes) != len(demands):
            raise ConfigError(f"{routing}: place gave {len(routes)} routes for {len(demands)} demands")
        for demand, route in zip(demands, routes, strict=True):
            if route is not None and fabric.follow(demand.source, demand.destination, route) is None:
                raise ConfigError(
                    f"{routing}: the ports {route} don't lead from {demand.source} to {demand.destination}"
                )
        return routes

    return checked


def _located(path: str, error: Exception) -> ConfigError:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
    where = f"{path}:{lines[-1]}" if lines else path
    return ConfigError(f"{where}: {type(error).__name__}: {error}")
