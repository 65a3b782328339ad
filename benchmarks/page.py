"""How long a replay takes to open, and to follow its cursor, in each browser on PATH.

python -m benchmarks.page [--rounds 5] [--screenshot docs/images/dashboard.png]
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from playwright.sync_api import BrowserContext, sync_playwright

from tests.dashboard.browsers import PROGRAMS, launch, program_of
from tests.support import command

CASES = [
    "demo",
    "run permutation --topology fat-tree:k=16",
    "run alltoall --topology fat-tree:k=8 --size 32KB",
    "run training:model=llama3-8b,tp=8,pp=2,dp=8 --topology rail:servers=16,gpus=8,rate=400G --shrink 2048",
]
#: The second callback comes after the page has been painted.
PAINTED = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
SEEK_MS = """() => {
  const [slider, startMs] = [document.getElementById("slider"), performance.now()];
  for (let stop = 20; stop <= 400; stop += 20) {
    slider.value = stop;
    slider.dispatchEvent(new Event("input"));
  }
  return (performance.now() - startMs) / 20;
}"""


def timed(browser: BrowserContext, replay: Path, screenshot: Path | None) -> tuple[float, float]:
    """Seconds from asking for the page until it is painted, and milliseconds for each move of the cursor."""
    with browser.new_page() as page:
        start_s = time.perf_counter()
        page.goto(replay.as_uri())
        page.wait_for_selector("body[data-ready]")
        page.evaluate(PAINTED)
        open_s = time.perf_counter() - start_s
        if screenshot:
            page.screenshot(path=screenshot)
        return open_s, page.evaluate(SEEK_MS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--screenshot", type=Path, help="save the demo's page here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        replays = [Path(folder, str(number), "replay.html") for number in range(len(CASES))]
        for case, replay in zip(CASES, replays, strict=True):
            subprocess.run(command(*case.split(), "--out", replay.parent), check=True, capture_output=True)
        for name in filter(program_of, PROGRAMS):
            with launch(playwright, name) as browser:
                print(f"{name} {browser.browser.version}: opens in (median, slowest), each seek, file")
                for case, replay in zip(CASES, replays, strict=True):
                    screenshot = arguments.screenshot if (name, case) == ("chromium", "demo") else None
                    rounds = [timed(browser, replay, screenshot) for _ in range(arguments.rounds)]
                    opens_s, seeks_ms = zip(*rounds, strict=True)
                    print(
                        f"{statistics.median(opens_s):7.2f} s{max(opens_s):6.2f} s"
                        f"{statistics.median(seeks_ms):5.0f} ms{replay.stat().st_size / 1000:7.0f} KB",
                        case,
                        flush=True,
                    )


if __name__ == "__main__":
    main()
