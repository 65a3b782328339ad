"""A run with the observers that its own result needs."""

from collections.abc import Callable
from dataclasses import replace

from ttp_lab.results.bottlenecks import Bottlenecks
from ttp_lab.results.measurements import Measurements, Observer
from ttp_lab.results.recording import Several
from ttp_lab.results.result import Result
from ttp_lab.results.series import SeriesRecorder
from ttp_lab.scenario.model import Scenario


def observed(scenario: Scenario, observer: Observer, run: Callable[[Observer], Measurements]) -> Result:
    bottlenecks = Bottlenecks(scenario) if scenario.jobs else None
    series = SeriesRecorder(scenario) if scenario.watch else None
    own = [each for each in (bottlenecks, series) if each]
    measured = run(Several([observer, *own]) if own else observer)
    if bottlenecks:
        measured = replace(measured, bottlenecks=bottlenecks.of_flows())
    if series:
        of_flows, of_cables = series.tables(Result(scenario, measured).spans_s[0])
        measured = replace(measured, flow_series=of_flows, cable_series=of_cables)
    return Result(scenario, measured)
