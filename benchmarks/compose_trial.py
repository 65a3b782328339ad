"""The two commands of compose.yaml, run without Docker and watched through the dashboard. Needs root.

python benchmarks/compose_trial.py [--minutes 10] [--cold]

It reads Compose's variables, such as TTPFABRIC_TARGET and TTPFABRIC_UP, from the environment. Nothing is
broken during the trial, so every verdict and every failover that it counts is a false one.
"""

import argparse
import contextlib
import json
import os
import re
import shlex
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

COMPOSE = Path(__file__).parents[1] / "compose.yaml"
VARIABLE = re.compile(r"\$\{(\w+)(:?)-([^}]*)\}")
VERDICT = re.compile(r" is (down|avoided|left as it is)\b")
MOVING_PLAN = re.compile(r"moving [1-9]")
POLL_S, ANSWER_S = 1.0, 30.0


@dataclass
class Page:
    """What a browser has been shown. Times count from when the fabric was up."""

    port: int
    up_s: float
    session: str = ""
    count: int = 0
    reaction_s: float | None = None
    reaction: str = ""
    verdicts: list[str] = field(default_factory=list)

    def get(self, path: str) -> str:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self.port}{path}", timeout=ANSWER_S) as response:
            return str(response.read().decode())

    def is_healthy(self) -> bool:
        with contextlib.suppress(OSError):
            return self.get("/healthz") == "ready"
        return False

    def refresh(self) -> None:
        news = json.loads(self.get(f"/api/frames?session={self.session}&count={self.count}"))
        self.session, self.count = news["session"], news["count"]
        now_s = time.monotonic() - self.up_s
        for event in news["events"]:
            if VERDICT.search(event["text"]):
                self.verdicts.append(f"{now_s:.0f} s: {event['text']}")
            if event["kind"] == "plan" and MOVING_PLAN.search(event["text"]) and self.reaction_s is None:
                self.reaction_s, self.reaction = now_s, event["text"]

    def total(self, metric: str, **labels: str) -> int:
        families = text_string_to_metric_families(self.get("/metrics"))
        samples = [sample for family in families for sample in family.samples if sample.name == metric]
        if not samples:
            raise SystemExit(f"the controller has no metric {metric}")
        return int(sum(sample.value for sample in samples if labels.items() <= sample.labels.items()))


def command(service: str, environment: dict[str, str]) -> list[str]:
    def value(match: re.Match[str]) -> str:
        name, unless_empty, default = match.groups()
        given = environment.get(name, default)
        return given or (default if unless_empty else "")

    line = VARIABLE.sub(value, yaml.safe_load(COMPOSE.read_text())["services"][service]["command"])
    return [sys.executable, "-m", "ttp_lab.cli", *shlex.split(line.replace("0.0.0.0:", "127.0.0.1:"))[1:]]


@contextlib.contextmanager
def running(service: str, folder: Path, port: int, cold: bool) -> Iterator[subprocess.Popen[bytes]]:
    environment = os.environ | {"TTPFABRIC_STATE": str(folder / "state"), "TTPFABRIC_FABRIC": "default"}
    environment |= {"TTPFABRIC_PORT": str(port)}
    if cold:
        environment["TTPFABRIC_CACHE"] = str(folder / f"{service}-cache")
    with (
        (folder / f"{service}.log").open("wb") as log,
        subprocess.Popen(command(service, environment), env=environment, stdout=log, stderr=log) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


def check(process: subprocess.Popen[bytes], log: Path) -> None:
    if process.poll() is not None:
        raise SystemExit(f"the {log.stem} has ended:\n{log.read_text()[-2000:]}")


def trial(folder: Path, minutes: float, cold: bool) -> bool:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    fabric_log, controller_log = folder / "fabric.log", folder / "controller.log"
    with running("fabric", folder, port, cold) as fabric:
        while not (summary := re.search(r"is up: ([^;]*)", fabric_log.read_text())):
            check(fabric, fabric_log)
            time.sleep(0.1)
        print(summary[1], flush=True)
        page, healthy_s = Page(port, time.monotonic()), None
        with running("controller", folder, port, cold) as controller:
            while (now_s := time.monotonic() - page.up_s) < 60 * minutes:
                check(fabric, fabric_log)
                check(controller, controller_log)
                if healthy_s is None and page.is_healthy():
                    healthy_s = now_s
                if healthy_s is not None:
                    page.refresh()
                time.sleep(POLL_S)
            if healthy_s is None:
                raise SystemExit(f"the controller was never ready:\n{controller_log.read_text()[-2000:]}")
            print(f"controller ready: after {healthy_s:.0f} s")
            # The page leaves out what the controller says of hosts.
            page.verdicts += re.findall(r"^.* has left .*$", controller_log.read_text(), re.MULTILINE)
            return report(page, minutes)


def report(page: Page, minutes: float) -> bool:
    failovers = page.total("ttpfabric_switch_events_total", event="move_failover")
    print(
        "reaction:", "none" if page.reaction_s is None else f"after {page.reaction_s:.0f} s: {page.reaction}"
    )
    print(f"false verdicts in {minutes:g} minutes: {len(page.verdicts)}", *page.verdicts, sep="\n  ")
    print(f"failovers: {failovers}")
    print(f"TTP traffic: {page.total('ttpfabric_ttp_sent_bytes_total'):,} bytes")
    if error := json.loads(page.get("/api/incast"))["error"]:
        print(f"the incast failed: {error}")
    return page.reaction_s is not None and not (page.verdicts or failovers or error)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=10, help="from when the fabric is up")
    parser.add_argument(
        "--cold", action="store_true", help="compile and calibrate anew, as new containers do"
    )
    parser.add_argument("--logs", type=Path, help="keep the two commands' output in this folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="ttp-") as name:
        try:
            is_clean = trial(Path(name), options.minutes, options.cold)
        finally:
            for log in Path(name).glob("*.log") if options.logs else ():
                options.logs.mkdir(parents=True, exist_ok=True)
                (options.logs / log.name).write_bytes(log.read_bytes())
    sys.exit(0 if is_clean else 1)


if __name__ == "__main__":
    main()
