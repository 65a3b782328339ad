"""Where each flow of a job waited longest, as telemetry saw it."""

import numpy as np

from ttp_lab.flows import Floats, Ints
from ttp_lab.results.measurements import Observer
from ttp_lab.results.path_records import PathTable, link_codes
from ttp_lab.scenario.model import Scenario

#: A queue that is shorter in the mean is the ordinary meeting of frames.
_LEAST_QUEUE_FRAMES = 2
#: In a step's ideal time. A simulator holds its reports until the next.
_SAMPLES = 20


class Bottlenecks(Observer):
    wants_paths = True

    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self.interval_s = scenario, scenario.expected_step_s / _SAMPLES
        links = scenario.flows.links
        self._codes = link_codes(links.src, links.dst, links.vc)
        self._directions = 2 * len(scenario.topology.cables)
        #: One for each TTP link and direction of a cable, with its reports' count, waits and queues.
        self._keys: Ints = np.empty(0, np.int64)
        self._sums: Floats = np.empty((0, 3))

    def paths(self, table: PathTable) -> None:
        link = np.searchsorted(self._codes, table["link"]) % len(self._codes)
        rows, places = np.nonzero(
            (table["hops"][..., 0] >= 0) & (self._codes[link] == table["link"])[:, None]
        )
        hops = table["hops"][rows, places]
        keys = np.concatenate([self._keys, link[rows] * self._directions + hops[:, 0]])
        values = np.concatenate([self._sums, np.column_stack([np.ones(len(hops)), hops[:, 1:]])])
        self._keys, inverse = np.unique(keys, return_inverse=True)
        self._sums = np.column_stack([np.bincount(inverse, column, len(self._keys)) for column in values.T])

    def of_flows(self) -> dict[int, str]:
        """For those that met a queue. A cable is judged by the frames that crossed it, as one lane's may."""
        waited_us, queued_frames = (self._sums[:, 1:] / self._sums[:, :1]).T
        order = np.lexsort((queued_frames, waited_us))
        links, directions = np.divmod(
            self._keys[order[queued_frames[order] >= _LEAST_QUEUE_FRAMES]], self._directions
        )
        worst, scenario = dict(zip(links.tolist(), directions.tolist(), strict=True)), self._scenario
        flows = np.flatnonzero(~scenario.is_plain)
        pairs = zip(flows.tolist(), scenario.flows.links.of_flow[flows].tolist(), strict=True)
        return {
            flow: scenario.topology.cables[worst[link] // 2].name for flow, link in pairs if link in worst
        }
