"""What is noted while flows run: the controller's decisions, faults, samples, and the processor's load."""

import asyncio
import os
import time

import numpy as np

from ttp_controller.config import End
from ttp_lab.faults import Fault, describe_fault
from ttp_lab.flows import Ints
from ttp_lab.live.controller.news import News, news_of
from ttp_lab.live.fabric.running import Running
from ttp_lab.live.run.traffic import Step
from ttp_lab.live.system import processor
from ttp_lab.results.measurements import Event, Observer, Sample
from ttp_lab.results.path_records import path_table
from ttp_lab.results.readings import event_of

# How often to look, if the observer doesn't ask for samples.
USUAL_INTERVAL_S = 0.5
# Samples cost the fabric's own processor, and its telemetry is no finer.
SHORTEST_INTERVAL_S = 0.05
LOAD_INTERVAL_S = 0.5


class Watch:
    def __init__(self, fabric: Running, observer: Observer) -> None:
        self._fabric, self._observer = fabric, observer
        self.origin_s = time.monotonic()
        self.events: list[Event] = []
        self.uses: list[processor.Use] = []
        self.deaths: list[str] = []
        self._earlier_deaths = len(fabric.deaths())
        self._events_shown = 0
        self.faults: tuple[Fault, ...] = ()
        self._decided_ns = dict.fromkeys(fabric.layout.topology.planes, time.monotonic_ns())
        self._earlier_bytes = fabric.layout.sent_bytes()
        self._earlier_drops = self._drops = self._drops_in(
            self._take_news() if observer.interval_s else News()
        )

    def note(self, fault: Fault) -> None:
        text = describe_fault(fault, self._fabric.layout.topology)
        self.events.append(Event(time.monotonic() - self.origin_s, "fault", text))
        self.faults += (fault,)

    async def until(self, finished: asyncio.Future[None], number: int, step: Step) -> None:
        """Watches one step. Raises if all switches have died."""
        interval_s = max(self._observer.interval_s or USUAL_INTERVAL_S, SHORTEST_INTERVAL_S)
        reading = await asyncio.to_thread(self._read_processor)
        is_over = False
        while not is_over:  # the last look comes after the step's end, however short it was
            await asyncio.wait([finished], timeout=interval_s)
            is_over = finished.done()
            await self._look(number, step)
            if is_over or time.monotonic() - reading.at_s >= LOAD_INTERVAL_S:
                earlier, reading = reading, await asyncio.to_thread(self._read_processor)
                self.uses.append(processor.between(earlier, reading))

    def _read_processor(self) -> processor.Reading:
        self.deaths = self._fabric.deaths()[self._earlier_deaths :]
        return processor.read([os.getpid(), *self._fabric.pids()])

    def _take_news(self) -> News:
        """Of all planes."""
        whole = News()
        for plane, since_ns in self._decided_ns.items():
            news = news_of(self._fabric.layout.claim, plane, since_ns, self._observer.wants_paths)
            self._decided_ns[plane] = max(since_ns, news.time_ns)
            whole.decisions.extend(news.decisions)
            whole.path_records.extend(news.path_records)
            whole.queue_frames.extend(news.queue_frames)
            whole.dropped_frames.extend(news.dropped_frames)
            whole.trimmed_frames.update(news.trimmed_frames)
        return whole

    async def _look(self, number: int, step: Step) -> None:
        layout = self._fabric.layout
        news = await asyncio.to_thread(self._take_news)
        self.events += [event_of(decision, self.origin_s * 1e9) for decision in news.decisions]
        if self._observer.interval_s is None:
            return
        self._observer.paths(path_table(news.path_records, layout.topology, self.origin_s))
        # The controller's counts are the least that can have been dropped, and it may be away.
        self._drops = [*map(np.maximum, self._drops, self._drops_in(news))]
        dropped_frames, discarded_frames = map(np.subtract, self._drops, self._earlier_drops)
        sample = Sample(
            time_s=time.monotonic() - self.origin_s,
            step=number,
            delivered_bytes=step.delivered_bytes(),
            queue_frames=self._by_cable(dict(news.queue_frames)),
            sent_bytes=layout.sent_bytes() - self._earlier_bytes,
            dropped_frames=dropped_frames,
            discarded_frames=discarded_frames,
            round_trips=np.stack([histogram.counts for histogram in step.round_trips().values()]),
            events=self.events[self._events_shown :],
            faults=self.faults,
            sending=step.sending(),
        )
        self._events_shown = len(self.events)
        self._observer.sample(sample)

    def _drops_in(self, news: News) -> list[Ints]:
        """At each port, and in each switch."""
        trimmed = [news.trimmed_frames.get(switch, 0) for switch in self._fabric.layout.topology.switches]
        return [self._by_cable(dict(news.dropped_frames)), np.array(trimmed, np.int64)]

    def _by_cable(self, by_end: dict[End, int]) -> Ints:
        ends = self._fabric.layout.ends
        return np.array([[by_end.get((end.node, end.port), 0) for end in pair] for pair in ends], np.int64)
