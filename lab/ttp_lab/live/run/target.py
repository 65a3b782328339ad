"""What `ttp_lab.runner.targets` calls for `embedded` and `bmv2`."""

import asyncio
import time

from ttp_lab.live.fabric.owner import started
from ttp_lab.live.run import measure
from ttp_lab.live.run.calibration import fit
from ttp_lab.live.system import state
from ttp_lab.results.measurements import Measurements, Observer
from ttp_lab.scenario.model import Scenario

__all__ = ["fit", "run"]


def run(scenario: Scenario, observer: Observer) -> Measurements:
    """On a fabric of its own, which is gone afterwards."""
    began_s = time.monotonic()
    measure.check(scenario)
    with started(scenario, state.private_name("run"), observer.stage) as owner:
        return asyncio.run(measure.measure(owner, scenario, observer, began_s))
