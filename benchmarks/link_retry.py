"""What link-level retry costs a permutation on a k=4 fat-tree at 100 Gb/s, if every cable loses 0.1%.

python -m benchmarks.link_retry
"""

from statistics import mean

from benchmarks.rivals_htsim import row
from ttp_lab import api

SEEDS = range(301, 304)
CASES = [("100ns", "2MB"), ("250ns", "2MB"), ("1us", "2MB"), ("1us", "16MB")]
WAYS = {
    "no retry": {},
    "selective": {"link_retry": True},
    "go-back-N": {"link_retry": True, "link_replay": "go-back-n"},
}


def runs(delay: str, size: str, loss: float, **settings: object) -> list[api.Result]:
    topology = f"fat-tree:k=4,delay={delay},loss={loss}"
    return [api.run("permutation", topology=topology, size=size, seed=seed, **settings) for seed in SEEDS]


def time_s(results: list[api.Result]) -> float:
    return mean(result.steps[0].completion_s for result in results)


def main() -> None:
    print("Time over that with no loss and no retry, and the frames that endpoints replayed\n")
    print(row(["cables", "flow", *WAYS]), row(["---"] * (2 + len(WAYS))), sep="\n")
    for delay, size in CASES:
        whole_s, cells = time_s(runs(delay, size, 0)), [delay, size]
        for settings in WAYS.values():
            results = runs(delay, size, 0.001, **settings)
            replayed = mean(result.measured.frames.replayed for result in results)
            cells.append(f"{time_s(results) / whole_s - 1:+.1%}, {replayed:,.0f}")
        print(row(cells), flush=True)


if __name__ == "__main__":
    main()
