"""Cable rates that this machine can really fill, from a short trial on the fabric itself."""

import asyncio
import json
import math
import os
import platform
import shutil
import statistics
import sys
import time
from dataclasses import asdict, dataclass
from typing import NamedTuple

import ttp_p4
from ttp_lab.cores import usable_cores
from ttp_lab.errors import LiveError
from ttp_lab.flows import Flows
from ttp_lab.live.fabric.owner import started
from ttp_lab.live.fabric.running import Running
from ttp_lab.live.network import wiring
from ttp_lab.live.run import hosts
from ttp_lab.live.run.carriers import Direction
from ttp_lab.live.run.traffic import open_directions
from ttp_lab.live.system import needs, processor, state
from ttp_lab.scenario.model import Scenario
from ttp_native import cache
from ttp_topologies.distances import Distances
from ttp_topologies.graph import Topology
from ttpoe.live import LinkError

TRIAL_S = 1.5
BURST_FRAMES = 16
PINGS = 9
FOLDER = "calibration"
# Rates go in steps, so that two calibrations of one machine mostly agree.
RATE_STEPS = (1.0, 1.25, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0)


class Profile(NamedTuple):
    #: More than the target can carry.
    trial_pps: int
    #: Of the saturated rate. Paced frames come one at a time, and so cost more than those of a burst.
    share: float
    buffer_frames: int


PROFILES = {"bmv2": Profile(1_000, 0.55, 64), "embedded": Profile(10_000, 0.5, 64)}


@dataclass(frozen=True)
class Capacity:
    #: What each host gets through when all send across the whole fabric, and the processor is the limit.
    saturated_pps: float
    #: Of one cable and the switch behind it, in an idle fabric.
    delay_ns: int


def fit(topology: Topology, target: str) -> Topology:
    """The topology with cables that the target can fill on this machine, with processor time to spare."""
    measured = capacity(topology, target)
    cable_pps = measured.saturated_pps / len(topology.planes)
    return _scaled(topology, target, round_down(cable_pps * PROFILES[target].share), measured)


def at_rate(topology: Topology, target: str, rate_pps: float) -> Topology:
    """With the slowest host cable at this many full frames a second."""
    return _scaled(topology, target, rate_pps, capacity(topology, target))


def _scaled(topology: Topology, target: str, rate_pps: float, measured: Capacity) -> Topology:
    return topology.scaled(
        round(rate_pps * topology.frame_bits), measured.delay_ns, PROFILES[target].buffer_frames
    )


def round_down(rate_pps: float) -> int:
    rate_pps = max(rate_pps, 1)
    decade = 10 ** math.floor(math.log10(rate_pps))
    return int(max(step * decade for step in RATE_STEPS if step * decade <= rate_pps))


def capacity(topology: Topology, target: str) -> Capacity:
    """Measured once and remembered, so that runs that are compared have the same cables."""
    wiring.check(topology)
    needs.require(target)
    name = f"{FOLDER}/{_key(topology, target)}"
    if (stored := cache.load(name)) is not None:
        return Capacity(**json.loads(stored))
    print(f"Calibrating {target} for {topology.name} on this machine, once...", file=sys.stderr)
    measured = _measure(topology, target)
    cache.store(name, json.dumps(asdict(measured)).encode())
    return measured


def forget() -> None:
    """The next run of each fabric calibrates it anew."""
    shutil.rmtree(cache.cache_root() / FOLDER, ignore_errors=True)


def _key(topology: Topology, target: str) -> str:
    switch = os.stat(shutil.which(needs.BMV2_PROGRAM) or "") if target == "bmv2" else None  # noqa: PTH116
    facts = (
        target,
        switch and (switch.st_size, switch.st_mtime),
        ttp_p4.load().digest,
        platform.release(),
        platform.machine(),
        usable_cores(),
        topology.payload_bytes,
        topology.host_count,
        len(topology.switches),
        Distances(topology).most_switches,
    )
    return cache.content_key([repr(facts).encode()])


def _measure(topology: Topology, target: str) -> Capacity:
    count = topology.host_count
    if count < 2:
        raise LiveError(f"{topology.name} needs two hosts to be calibrated; give its cables a rate under 1G")
    # Hosts are in leaf order, so these paths are the longest.
    flows = Flows.of(range(count), [(host + count // 2) % count for host in range(count)], 1)
    trial = Scenario(
        topology.scaled(PROFILES[target].trial_pps * topology.frame_bits, 1_000_000, 4096),
        flows,
        target=target,
        routing="ecmp",
        cc="fixed",
        counting="packets",
    )
    with started(trial, state.private_name("calibration"), lambda _: None) as owner:
        try:
            return asyncio.run(_trial(owner, trial))
        except LinkError as error:
            raise LiveError(f"the calibration failed: {error}") from None


async def _trial(running: Running, trial: Scenario) -> Capacity:
    layout, count = running.layout, trial.topology.host_count
    async with hosts.running(
        layout, range(count), hosts.settings(layout.topology, layout.counting, trial.cc)
    ) as endpoints:
        directions = await open_directions(endpoints, trial.flows, layout.topology)
        round_trip_s = statistics.median([await _round_trip_s(directions[0].sender) for _ in range(PINGS)])
        pids = [os.getpid(), *running.pids()]
        first = processor.read(pids)
        frames = sum(
            await asyncio.gather(
                *(_flood(each, layout.topology.payload_bytes) for each in directions.values())
            )
        )
        use = processor.between(first, processor.read(pids))
    # Processor time, unlike the clock's, hardly depends on what else the machine was doing.
    saturated_pps = frames / count / use.least_wall_s(usable_cores())
    cables = Distances(trial.topology).most_switches + 1
    return Capacity(saturated_pps, max(1, round(round_trip_s / (2 * cables) * 1e9)))


async def _round_trip_s(link: hosts.Channel) -> float:
    await asyncio.sleep(0.005)
    transfer = await link.send(b"ping")
    return transfer.end_s - transfer.start_s


async def _flood(direction: Direction, payload_bytes: int) -> int:
    """Sends burst after burst, so that no queue overflows, and counts the frames."""
    burst, frames = bytes(BURST_FRAMES * payload_bytes), 0
    end_s = time.monotonic() + TRIAL_S
    while time.monotonic() < end_s:
        await direction.sender.send(burst)
        await direction.receiver.receive_exactly(len(burst))
        frames += BURST_FRAMES
    return frames
