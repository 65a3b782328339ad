"""A run as it happens. Decisions and finished steps are lines that stay; a terminal also gets moving bars."""

import time

import numpy as np
from rich.console import Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from ttp_input.units import format_rate, format_time
from ttp_lab.flows import Ints
from ttp_lab.results.measurements import Event, Observer, Sample
from ttp_lab.results.recording import sample_interval_s
from ttp_lab.scenario.model import Scenario

_QUEUES_SHOWN = 4
_BAR_WIDTH = 34
_RATE_SAMPLES = 4
# The simulator is too quick to watch, so on a terminal it is held back, but only so far in each step.
_SHOWN_IDEAL_STEP_S = 1.0
_LONGEST_SHOWN_STEP_S = 2.2
_FRAME_S = 0.04


class Screen(Observer):
    interval_s: float

    def __init__(self, scenario: Scenario, live: Live) -> None:
        self.interval_s = sample_interval_s(scenario)
        self._scenario, self._live, self._out = scenario, live, live.console
        flows = scenario.flows
        is_incast = flows.label == flows.labels.index("incast")
        self._groups = {
            f"bystander h{flows.src[flow]} > h{flows.dst[flow]}": np.array([flow])
            for flow in np.flatnonzero(~is_incast)
        } | {f"incast {is_incast.sum()} hosts > h{flows.dst[is_incast][0]}": np.flatnonzero(is_incast)}
        self._samples: list[Sample] = []  # of the present step
        self._began_wall_s = self._drawn_wall_s = 0.0

    def stage(self, text: str) -> None:
        if self._out.is_terminal:
            self._live.update(Text(f"  {text}...", "dim"), refresh=True)

    def sample(self, sample: Sample) -> None:
        if self._samples and sample.step != self._samples[0].step:
            self.end_step()
        if not self._samples:
            self._began_wall_s = time.monotonic()
        self._samples.append(sample)
        for event in sample.events:
            self._print_event(event)
        if self._out.is_terminal:
            self._hold_back(sample)
            if time.monotonic() - self._drawn_wall_s >= _FRAME_S:
                self._drawn_wall_s = time.monotonic()
                self._live.update(self._view(), refresh=True)

    def end_step(self) -> None:
        """Leave a line about the step."""
        samples, self._samples = self._samples, []
        if samples:
            depths = np.mean([sample.queue_frames for sample in samples], axis=0)
            queues = [f"{name} {depth:.0f}" for name, depth in self._deepest(depths)[:2] if depth >= 1]
            took_s = samples[-1].time_s - max(samples[0].time_s - self.interval_s, 0)
            what = Text(f"step {samples[0].step + 1} took {format_time(float(f'{took_s:.2g}'))}", "bold")
            what.append(f"; mean queues: {', '.join(queues) or 'none'}", "not bold")
            self._print_line(samples[-1].time_s, what)

    def _print_event(self, event: Event) -> None:
        style = "cyan" if event.kind in ("plan", "move") else "dim"
        source = "fault" if event.kind == "fault" else "controller"
        self._print_line(event.time_s, Text.assemble((f"{source}: ", style), event.text))

    def _print_line(self, time_s: float, text: Text) -> None:
        if not self._out.is_terminal:
            self._out.print(f"{format_time(time_s):>10}  {text}", soft_wrap=True)
            return
        line = Table.grid(padding=(0, 2))
        line.add_column(width=10, justify="right", style="dim")
        line.add_row(format_time(time_s), text)
        self._out.print(line)

    def _hold_back(self, sample: Sample) -> None:
        if self._scenario.target == "sim":
            shown_s = (sample.time_s - self._samples[0].time_s) / self._scenario.ideal.step_s
            due_s = self._began_wall_s + min(shown_s * _SHOWN_IDEAL_STEP_S, _LONGEST_SHOWN_STEP_S)
            time.sleep(max(due_s - time.monotonic(), 0))

    def _view(self) -> RenderableType:
        sample = self._samples[-1]
        rows = Table.grid(padding=(0, 2))
        for width in (26, _BAR_WIDTH, 12):
            rows.add_column(width=width, no_wrap=True, justify="right" if width == 12 else "left")
        for name, flows in self._groups.items():
            done, total = sample.delivered_bytes[flows].sum(), self._scenario.flows.size_bytes[flows].sum()
            rows.add_row(name, _bar(done, total, "blue"), "done" if done == total else self._rate(flows))
        # Congestion control keeps most queues far below the buffer's size.
        full = max(self._scenario.topology.cables[0].buffer_frames // 4, 1)
        rows.add_row(Text("deepest queues", "dim"), Text(f"a full bar is {full} frames or more", "dim"))
        for name, depth in self._deepest(sample.queue_frames):
            rows.add_row(*((name, _bar(depth, full, "yellow"), f"{depth:.0f}") if depth else ("",)))
        title = f"step {sample.step + 1} of {self._scenario.steps}, at {format_time(sample.time_s)}"
        return Padding(Group(Text(title, "dim"), rows), (1, 0, 0, 2))

    def _rate(self, flows: Ints) -> str:
        old, new = self._samples[-_RATE_SAMPLES:][0], self._samples[-1]
        bits = 8 * (new.delivered_bytes[flows] - old.delivered_bytes[flows]).sum()
        return format_rate(bits / (new.time_s - old.time_s)) if new.time_s > old.time_s else ""

    def _deepest(self, depths: Ints) -> list[tuple[str, float]]:
        """The names and depths of the fullest queues."""
        deepest = []
        for place in np.argsort(-depths, axis=None, kind="stable")[:_QUEUES_SHOWN].tolist():
            index, end = divmod(place, 2)
            cable = self._scenario.topology.cables[index]
            name = f"{cable.b} > {cable.a}" if end else f"{cable.a} > {cable.b}"
            deepest.append((name, float(depths[index, end])))
        return deepest


def _bar(value: float, total: float, colour: str) -> ProgressBar:
    return ProgressBar(total, value, _BAR_WIDTH, complete_style=colour, finished_style=colour)
