"""What the page can do to a fabric of `ttpfabric up`. The fabric's owner does it."""

import asyncio
import re
import time
from typing import Any

from pydantic import validate_call

from ttp_lab.dashboard.feed import Feed
from ttp_lab.faults import Fault, FaultKind, describe_fault
from ttp_lab.live.fabric import running
from ttp_lab.live.fabric.incast import Mode


class Controls:
    """Each call waits for the owner in a thread, and so never holds up the controller."""

    def __init__(self, fabric: str, feed: Feed) -> None:
        self._fabric, self._feed = fabric, feed

    @validate_call
    async def incast(self, mode: Mode | None = None) -> dict[str, Any]:
        return await asyncio.to_thread(lambda: running.find(self._fabric).incast(mode))

    @validate_call
    async def cable(self, cable: str, cut: bool = True) -> dict[str, Any]:
        def apply() -> str:
            fabric = running.find(self._fabric)
            topology, kind = fabric.layout.topology, FaultKind.CABLE_DOWN if cut else FaultKind.CABLE_UP
            # A plane's controller takes each host's port for its first.
            name = re.sub(r"^(h\d+):1-", r"\1-", cable)
            fault = fabric.apply(Fault(kind, 0, cable=topology.cable_named(name)))
            return describe_fault(fault, topology)

        text = await asyncio.to_thread(apply)
        self._feed.note("fault", f"{text}: the operator asked for it", time.monotonic_ns())
        return {"text": text}
