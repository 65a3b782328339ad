"""What a workload is made for: the fabric, the hosts that take part, and a seeded generator."""

from dataclasses import dataclass

import numpy as np

from ttp_input.errors import InputError
from ttp_lab.flows import Ints
from ttp_topologies.graph import Topology

#: Cables this fast stand for hardware. Slower ones are a live target's, or a simulation of one.
HARDWARE_BPS = 1_000_000_000
#: On slow cables, default sizes make a step about this long.
SLOW_STEP_S = 3.0
#: With fewer frames on its busiest cable, a step would fit in its senders' first windows.
LEAST_STEP_FRAMES = 200


@dataclass(frozen=True, eq=False)
class Stage:
    topology: Topology
    hosts: Ints
    rng: np.random.Generator
    #: The setting `until` is given.
    has_stop_time: bool = False
    #: For a workload that runs in the background, how long the others take at least.
    foreground_ps: int | None = None

    def require(self, ranks: int) -> None:
        if ranks > len(self.hosts):
            whole = len(self.hosts) == self.topology.host_count
            have = (
                f"{self.topology.name} has only"
                if whole
                else "the hosts that are named or left for it are only"
            )
            raise InputError(f"the job has {ranks:,} ranks, and {have} {len(self.hosts):,}{' hosts' * whole}")

    def default_size(self, on_hardware: int, times: float = 1) -> int:
        """The size of a flow, if the busiest host cable carries it so many `times` in a step."""
        if self.topology.host_rate_bps >= HARDWARE_BPS:
            return on_hardware
        payload_bytes = self.topology.payload_bytes
        frames = max(LEAST_STEP_FRAMES, SLOW_STEP_S * self.topology.host_rate_bps / 8 / payload_bytes)
        return max(1, int(frames / times)) * payload_bytes

    def wire_ps(self, size_bytes: float) -> float:
        return size_bytes * 8e12 / self.topology.host_rate_bps
