"""Histograms of round-trip times: fixed size, filled by compiled code, within 1.6% from 1 ns to an hour."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ttp_native.jit import inline
from ttp_native.memory import address_of, allocate, highest_bit, load64, store64

_STEP_BITS = 5  # each doubling has 32 buckets
BUCKETS = 38 << _STEP_BITS


@inline
def count_latency(histogram: int, latency_ps: int) -> None:
    latency_ns = latency_ps // 1000
    shift = max(highest_bit(latency_ns) - _STEP_BITS, 0)
    slot = histogram + 8 * min((shift << _STEP_BITS) + (latency_ns >> shift), BUCKETS - 1)
    store64(slot, load64(slot) + 1)


def bucket_times_s() -> NDArray[np.float64]:
    """The middle of each bucket."""
    buckets = np.arange(BUCKETS)
    shifts = np.maximum((buckets >> _STEP_BITS) - 1, 0)
    return np.ldexp(buckets - (shifts << _STEP_BITS) + 0.5, shifts) * 1e-9


_BUCKET_TIMES_S = bucket_times_s()


class Histogram:
    def __init__(self, counts: NDArray[np.int64] | None = None) -> None:
        self.counts: NDArray[np.int64] = allocate(np.int64, BUCKETS) if counts is None else counts
        self.address = address_of(self.counts)

    def __add__(self, other: "Histogram") -> "Histogram":
        return Histogram(self.counts + other.counts)

    def percentile_s(self, percent: float) -> float | None:
        """None if nothing was counted."""
        return Tally.of(self.counts).percentile_s(percent)


class Tally(NamedTuple):
    """A finished histogram's occupied buckets, which are few: their times, and the count up to each."""

    times_s: NDArray[np.float64]
    running: NDArray[np.int64]

    @staticmethod
    def of(counts: NDArray[np.int64]) -> "Tally":
        occupied = np.flatnonzero(counts)
        return Tally(_BUCKET_TIMES_S[occupied], np.cumsum(counts[occupied]))

    def percentile_s(self, percent: float) -> float | None:
        """None if nothing was counted."""
        if not len(self.running):
            return None
        return float(self.times_s[self.running.searchsorted(max(self.running[-1] * percent / 100, 1))])
