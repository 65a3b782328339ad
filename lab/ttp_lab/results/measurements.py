"""What a target reports: samples while it runs, and raw measurements at the end.

All times are seconds from the start of the first step, in the target's own time.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from ttp_lab.faults import Fault
from ttp_lab.flows import Floats, Ints
from ttp_lab.jobs.state import Turns
from ttp_lab.results.path_records import PathTable
from ttp_lab.results.tables import Columns


class Event(NamedTuple):
    """A controller's decision or a fault. `kind` is a word such as "move", "threshold" or "fault"."""

    time_s: float
    kind: str
    text: str


@dataclass(frozen=True, slots=True)
class Sample:
    """The fabric at one moment. The arrays are the observer's to keep."""

    time_s: float
    step: int
    #: For each flow, in this step.
    delivered_bytes: Ints
    #: Shaped (cables, 2): what end `a`, then end `b`, sends into each cable. Totals run from the start.
    queue_frames: Ints
    sent_bytes: Ints
    #: PAYLOADs dropped there or on the cable, and elsewhere in each switch. On `sim` these are all of them.
    dropped_frames: Ints
    discarded_frames: Ints
    #: Shaped (labels, buckets): this step's counts so far, as in a `ttpoe.latency.Histogram`.
    round_trips: Ints
    #: Those since the last sample.
    events: Sequence[Event] = ()
    #: All that have been applied so far.
    faults: tuple[Fault, ...] = ()
    #: Shaped (cables, 2): how long each end has been paused or out of credits, on any VC, since the start.
    #: None if the fabric has no flow control.
    paused_s: Floats | None = None
    #: For each of the scenario's `watched_flows`, a `ttpoe.nic.Sending`.
    sending: Sequence[tuple[float, float, float]] = ()


class Observer:
    """Watches a run. This one asks for nothing; override what you want."""

    #: The time between samples while flows run. Each step also ends with one. None for no samples.
    interval_s: float | None = None
    wants_paths = False

    def stage(self, text: str) -> None:
        """Set-up has come to something that takes a while, such as "compiling the pipeline"."""

    def step_progress(self, step: int, elapsed_s: float, delivered_bytes: Ints) -> None:
        """`sim` tells this a few times a second while a step runs. It costs far less than samples."""

    def sample(self, sample: Sample) -> None:
        pass

    def paths(self, table: PathTable) -> None:
        """Telemetry reports, some time after they were made. Only if it `wants_paths`."""


@dataclass(frozen=True, slots=True)
class FrameCounts:
    """Counts of PAYLOAD frames."""

    delivered: int = 0
    dropped: int = 0
    replayed: int = 0
    reordered: int = 0
    marked: int = 0


@dataclass(frozen=True, slots=True)
class LaneCounts:
    #: Those that carried data, each direction counted apart.
    used: int = 0
    #: Times that a sender took one for dead, and sent its chunks by others.
    given_up: int = 0


@dataclass(frozen=True, slots=True)
class LinkLayerCounts:
    #: Times that a port was paused on a VC, or ran out of its credits.
    pauses: int
    #: How long each port was so on any VC, added up.
    paused_s: float
    #: Frames that a port sent again.
    link_replays: int
    #: The most that one switch had in its shared buffer.
    most_buffer_bytes: int


class Distribution(Protocol):
    """As in `ttpoe.latency`. Importing that here would load Numba."""

    def percentile_s(self, percent: float, /) -> float | None: ...


@dataclass(frozen=True, eq=False)
class Measurements:
    """A target's `run(scenario, observer)` returns this, and `ttp_lab.results.result` scores it."""

    #: Shaped (steps, flows). A time is NaN if the flow never started, or never ended.
    start_s: Floats
    end_s: Floats
    delivered_bytes: Ints
    longest_stall_s: Floats
    frames: FrameCounts
    moves: int
    setup_wall_s: float
    run_wall_s: float
    lanes: LaneCounts = LaneCounts()
    #: None without flow control, a shared buffer or link-level retry.
    link_layer: LinkLayerCounts | None = None
    #: For the flow of a job's graph, how long it had messages under way. NaN for other flows.
    busy_s: Floats | float = math.nan
    #: For each step that ran, and each of the scenario's `jobs`.
    turns: Sequence[Sequence[Turns]] = ()
    #: For each step, the run's time 0 on the clock of those.
    turns_origins_ps: Sequence[int] = ()
    #: For a flow whose frames telemetry saw waiting, the cable where they waited longest.
    bottlenecks: Mapping[int, str] = field(default_factory=dict)
    #: What the setting `watch` names, over time.
    flow_series: Columns = field(default_factory=dict)
    cable_series: Columns = field(default_factory=dict)
    #: The round trips of PAYLOAD frames, for each label: a mapping for each step that ran.
    round_trips: Sequence[Mapping[str, Distribution]] = ()
    events: Sequence[Event] = ()
    #: Why the run failed, such as an unreachable host or a wrong byte. Any entry makes the command exit 1.
    errors: Sequence[str] = ()
    #: When each step was stopped, if it was: by `until`, or because only the background was left.
    stops_s: Mapping[int, float] = field(default_factory=dict)
    #: Why a capture could not be written whole, if one could not.
    capture_failure: str | None = None
    #: Warnings, such as a run limited by the processor.
    notes: Sequence[str] = ()
    #: More for the result's JSON, under "details".
    details: Mapping[str, Any] = field(default_factory=dict)
