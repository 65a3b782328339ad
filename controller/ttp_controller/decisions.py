"""The log of what the controller did, and why."""

import logging
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from ttp_controller.config import End

KEPT = 10_000
_logger = logging.getLogger("ttp_controller")


class Decision(NamedTuple):
    time_ns: int
    kind: str
    """switch, cable, host, plan, move, threshold, routing or wiring."""
    what: str
    why: str
    port: End | None = None
    """Where a cable was found at fault."""
    fault: str = ""
    """One of `port.FAULTS`."""

    @property
    def text(self) -> str:
        return f"{self.what}: {self.why}"


class Decisions:
    """Keeps the latest, and passes all to `logging`."""

    def __init__(self) -> None:
        self._latest: deque[Decision] = deque(maxlen=KEPT)
        self.total = 0

    def add(
        self, time_ns: int, kind: str, what: str, why: str, port: End | None = None, fault: str = ""
    ) -> None:
        self._latest.append(Decision(time_ns, kind, what, why, port, fault))
        self.total += 1
        _logger.info("%s: %s", what, why)

    def since(self, total: int) -> list[Decision]:
        """Those made since `self.total` had that value."""
        return list(islice(reversed(self._latest), self.total - total))[::-1]

    def __iter__(self) -> Iterator[Decision]:
        return iter(self._latest)
