"""The incast that `ttpfabric up --incast` and the dashboard start."""

import threading
from typing import Literal

import numpy as np

from ttp_lab.live.controller import control
from ttp_lab.live.network.layout import Layout
from ttp_lab.live.system.children import Child, python_command
from ttp_lab.scenario.workloads.stage import LEAST_STEP_FRAMES, SLOW_STEP_S
from ttp_topologies.cuts import nested_cuts
from ttp_topologies.graph import Topology

Mode = Literal["once", "repeat", "off"]

STEPS = 3
LEAST_SENDERS, MOST_SENDERS, MOST_BYSTANDERS = 3, 8, 3
#: Somebody is watching, so on the slowest cables a step has fewer frames.
LONGEST_STEP_S = 12.0
LEAST_SENDER_FRAMES = 8
#: The longer of these, so that the last frames of a step are well gone before the next.
PAUSE_S, PAUSE_FRAMES = 1.5, 30
PAUSES_A_REST = 4
#: Below this rate an endpoint waits for seconds, or a minute, before it repeats a lost OPEN.
SLOW_FRAMES_PER_S = 200


def traffic_arguments(topology: Topology, repeats: bool) -> list[str]:
    """Of `ttpfabric traffic`, for an incast that suits the fabric's shape and rate."""
    frames_per_s = topology.host_rate_bps / topology.frame_bits
    others = topology.host_count - 1
    near = int(np.bincount(nested_cuts(topology)[-1].of_host).max()) - 1
    far = others - near
    # Bystanders have something to be freed from only if they, too, send from afar.
    fan_in = max(1, min(MOST_SENDERS, others, max(LEAST_SENDERS, far * 3 // 4)))
    bystanders = min(MOST_BYSTANDERS, (others - fan_in) // 2, max(1, min(near or far, far - fan_in)))
    step_frames = max(SLOW_STEP_S * frames_per_s, min(LEAST_STEP_FRAMES, LONGEST_STEP_S * frames_per_s))
    size_bytes = max(LEAST_SENDER_FRAMES, int(step_frames / fan_in)) * topology.payload_bytes
    pause_s = max(PAUSE_S, PAUSE_FRAMES / frames_per_s)
    again = [f"--again-after={PAUSES_A_REST * pause_s:.1f}s"] if repeats else []
    workload = f"incast:fan_in={fan_in},bystanders={bystanders},size={size_bytes}"
    return [workload, "--lanes=1", f"--steps={STEPS}", f"--pause={pause_s:.1f}s", *again]


class Incast:
    """One `ttpfabric traffic` at a time, as a child of the fabric's owner."""

    def __init__(self, layout: Layout) -> None:
        self._claim, self._topology = layout.claim, layout.topology
        self._lock = threading.Lock()
        self._child: Child | None = None
        self._mode: Mode = "off"
        self._is_slow = layout.topology.host_rate_bps < SLOW_FRAMES_PER_S * layout.topology.frame_bits
        self._is_early = False
        """It began on slow cables before the switches were programmed."""

    def set(self, mode: Mode) -> None:
        is_early = mode == "repeat" and self._is_slow and not self._is_programmed()
        with self._lock:
            self._is_early = is_early
            self._set(mode)

    def keep_repeating(self) -> None:
        """It fails while a host can't be reached. One that began too early starts afresh."""
        is_time = self._is_early and self._is_programmed()
        with self._lock:
            self._is_early &= not is_time
            if self._mode == "repeat" and self._child and (is_time or self._child.status is not None):
                self._set("repeat")

    def _is_programmed(self) -> bool:
        progress = control.progress(self._claim)
        return progress.ready and progress.switches == len(self._topology.switches)

    def _set(self, mode: Mode) -> None:
        if self._child:
            self._child.kill()
        self._child, self._mode = None, mode
        if mode != "off":
            (self._claim.folder / "incast.log").unlink(missing_ok=True)
            arguments = traffic_arguments(self._topology, mode == "repeat")
            self._child = Child(self._claim, "incast", python_command("ttp_lab.cli", "traffic", *arguments))

    def state(self) -> dict[str, str]:
        """Its mode now, and why the latest one failed if it did."""
        with self._lock:
            if self._child is None or self._child.status is None:
                return {"mode": self._mode, "error": ""}
            error = "".join(self._child.last_words()[-1:]) if self._child.status else ""
            return {"mode": "repeat" if self._mode == "repeat" else "off", "error": error}
