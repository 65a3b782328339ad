"""The flows and cables that the setting `watch` names, over time."""

from typing import Any

import numpy as np

from ttp_lab.results.measurements import Sample
from ttp_lab.results.recording import Sampler
from ttp_lab.results.tables import Columns
from ttp_lab.scenario.model import Scenario

#: In a step's ideal time, unless the user gives an interval.
USUAL_SAMPLES = 200


class SeriesRecorder(Sampler):
    """A rate is the mean since the sample before, or since the step began."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario, scenario.watch_interval_s or scenario.expected_step_s / USUAL_SAMPLES)
        self._scenario = scenario
        self._flows, self._cables = list(scenario.watched_flows), list(scenario.watched_cables)
        self._rows: list[tuple[Any, ...]] = []

    def sample(self, sample: Sample) -> None:
        counts = sample.queue_frames, sample.sent_bytes, sample.dropped_frames
        of_flows = sample.delivered_bytes[self._flows], *np.reshape(sample.sending, (-1, 3)).T
        self._rows.append(
            (sample.time_s, sample.step, *of_flows, *(each[self._cables].ravel() for each in counts))
        )

    def tables(self, steps_began_s: Any) -> tuple[Columns, Columns]:
        """Of the flows, and of each direction of the cables."""
        if not self._rows:
            return {}, {}
        time_s, step, delivered, window, pace, round_trip, queued, sent, lost = map(
            np.array, zip(*self._rows, strict=True)
        )
        is_first = np.diff(step, prepend=-1) != 0
        span_s = time_s - np.where(is_first, steps_began_s[step], np.roll(time_s, 1))
        to_bps = 8 / np.where(span_s > 0, span_s, np.nan)[:, None]

        def table(identity: Columns, **values: Any) -> Columns:
            count = len(next(iter(identity.values())))
            when = {"time_s": np.repeat(time_s, count), "step": np.repeat(step, count)}
            which = {key: np.tile(column, len(step)) for key, column in identity.items()}
            return when | which | {key: column.ravel() for key, column in values.items()}

        rate_bps = (delivered - np.roll(delivered, 1, axis=0) * ~is_first[:, None]) * to_bps
        of_flows = table(
            self._flow_names(),
            delivered_bytes=delivered,
            rate_bps=rate_bps,
            window_frames=window,
            pace_bps=pace,
            round_trip_s=round_trip,
        )
        names, capacity_bps = self._directions()
        sent_bps = np.diff(sent, axis=0, prepend=0) * to_bps
        return of_flows, table(
            names, queue_frames=queued, sent_bps=sent_bps, load=sent_bps / capacity_bps, lost_frames=lost
        )

    def _flow_names(self) -> Columns:
        flows, hosts = self._scenario.flows, np.array(self._scenario.topology.hosts, dtype=object)
        return {
            "flow": np.array(self._flows, np.int64),
            "name": np.array(
                [flows.names[flow] if flows.names else "" for flow in self._flows], dtype=object
            ),
            "src": hosts[flows.src[self._flows]],
            "dst": hosts[flows.dst[self._flows]],
            "label": np.array(flows.labels, dtype=object)[flows.label[self._flows]],
        }

    def _directions(self) -> tuple[Columns, Any]:
        cables = [self._scenario.topology.cables[index] for index in self._cables]
        names = {
            "cable": np.repeat(np.array([cable.name for cable in cables], dtype=object), 2),
            "from": np.array([(cable.a, cable.b) for cable in cables], dtype=object).ravel(),
        }
        return names, np.repeat([cable.rate_bps for cable in cables], 2)
