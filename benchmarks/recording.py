"""What recording a replay costs `sim`: the same run with and without, in turns, by processor time.

python -m benchmarks.recording [--rounds 5] [--large] [--only WORKLOAD]
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from ttp_controller.telemetry import reports
from ttp_lab.dashboard.page import write_replay
from ttp_lab.dashboard.recorder import Recorder
from ttp_lab.dashboard.replay import Replay
from ttp_lab.garbage import collected_apart
from ttp_lab.results.measurements import Observer
from ttp_lab.results.result import Result
from ttp_lab.runner.targets import prepare
from ttp_lab.scenario.model import Scenario
from ttp_lab.sim.fabric import SimFabric
from ttp_lab.sim.target import Experiment

CASES = [
    ("incast", {"topology": "fat-tree:k=4", "steps": 3, "lanes": 1}),
    ("permutation", {"topology": "fat-tree:k=4", "steps": 40}),
    ("permutation", {"topology": "fat-tree:k=8", "steps": 2}),
    ("alltoall", {"topology": "fat-tree:k=6", "size": "128KB"}),
    ("training:model=llama3-8b,tp=4,pp=2,dp=4,layers=8", {"topology": "rail:servers=8,gpus=4", "shrink": 64}),
]
LARGE_CASES = [("permutation", {"topology": "fat-tree:k=16"})]


class Times(NamedTuple):
    #: Starting the fabric and opening the TTP links.
    setup_s: float
    #: The steps, and all that recording adds, to the writing of the file.
    steps_s: float


@collected_apart()
def timed(scenario: Scenario, folder: Path | None) -> Times:
    for remembered in (reports._hop, reports._link):
        remembered.cache_clear()  # as in a new process
    start_s = time.process_time()
    fabric = SimFabric(scenario)
    began_s = time.process_time()
    recorder = Recorder(scenario) if folder else None
    preparing_s = time.process_time() - began_s
    experiment = Experiment(fabric, recorder or Observer())
    setup_s = time.process_time() - start_s - preparing_s
    began_s = time.process_time()
    experiment.run()
    result = Result(scenario, experiment.measurements(0, 0))
    if folder and recorder:
        write_replay(folder, [Replay(recorder, result).to_json(scenario.routing)])
    return Times(setup_s, preparing_s + time.process_time() - began_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--large", action="store_true", help="also k=16")
    parser.add_argument("--only", default="", help="the runs whose workload starts with this")
    arguments = parser.parse_args()
    print(f"{'run':<52}{'steps':>9}{'recorded':>10}{'cost':>8}{'range':>18}{'with set-up':>13}{'file':>10}")
    for workload, options in CASES + LARGE_CASES * arguments.large:
        if not workload.startswith(arguments.only):
            continue
        scenario = prepare(workload, **options)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            timed(scenario, folder)  # loads the compiled code, and works out the ideal time
            pairs = [(timed(scenario, None), timed(scenario, folder)) for _ in range(arguments.rounds)]
            size_kb = (folder / "replay.html").stat().st_size / 1000
        plain_s, recorded_s = (
            statistics.median(t.steps_s for t in each) for each in zip(*pairs, strict=True)
        )
        costs = [recorded.steps_s / plain.steps_s - 1 for plain, recorded in pairs]
        overall = statistics.median(
            (recorded.steps_s - plain.steps_s) / sum(plain) for plain, recorded in pairs
        )
        title = " ".join([workload, *(f"{key}={value}" for key, value in options.items())])
        spread = f"{min(costs):.1%} to {max(costs):.1%}"
        print(
            f"{title:<52}{plain_s:>7.3f} s{recorded_s:>8.3f} s{statistics.median(costs):>8.1%}{spread:>18}"
            f"{overall:>13.1%}{size_kb:>7.0f} KB",
            flush=True,
        )


if __name__ == "__main__":
    main()
