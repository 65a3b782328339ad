"""The memory of one NIC, and its counters. `core.api` works on it."""

import math
import random
from dataclasses import dataclass, fields
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ttp_native.memory import address_of, allocate
from ttpoe import congestion
from ttpoe.congestion.record import CONTROL_BYTES, LinkView
from ttpoe.core import records
from ttpoe.core.records import (
    ARRIVAL_SLOTS,
    REPLY_SLOTS,
    WRITE_SLOTS,
    Arrival,
    Chunk,
    Header,
    Link,
    Region,
    Slot,
    Stripe,
    Timer,
)
from ttpoe.latency import BUCKETS, Histogram
from ttpoe.settings import Settings
from ttpoe.wire import LANE_LINKS, MAX_LANES, rtt_code

_CACHE_LINE = 64
_COARSEST_STAMP_SHIFT = 20  # about a microsecond
_BUSY_STRIPES, _MOST_CHUNKS, _CLOSED_LANES = 8, 1 << 20, 2
_SPARE_REPLIES = 256
_HISTOGRAM_BYTES = 8 * BUCKETS


@dataclass(frozen=True)
class Counters:
    """Of one link or many. Frames are PAYLOAD frames."""

    sent_frames: int = 0
    #: Sent frames that had been sent before.
    replayed_frames: int = 0
    acked_bytes: int = 0
    timeouts: int = 0
    #: The longest wait for an acknowledgement while there was something to send.
    longest_stall_s: float = 0.0
    delivered_frames: int = 0
    delivered_bytes: int = 0
    marked_frames: int = 0
    #: Discarded because an earlier frame was missing.
    gap_frames: int = 0
    duplicate_frames: int = 0
    #: Arrived after a frame that was sent later. Known only if the sender is one of ours.
    reordered_frames: int = 0
    #: Times that a lane was given up for dead.
    lane_failures: int = 0
    #: Lanes that have sent a frame.
    used_lanes: int = 0

    @classmethod
    def of(cls, *tables: NDArray[Any]) -> "Counters":
        """Over some arrays of Link records, but for the links that have been released."""
        words = [links.view(np.int64).reshape(-1, Link.itemsize // 8)[:, _COUNTED_WORDS] for links in tables]
        has_nic = (rows := np.concatenate(words))[:, 0] != 0
        counts = dict(zip(_COUNTED, rows[has_nic].T, strict=True))
        is_lane = np.concatenate([links["lane"] for links in tables])[has_nic] != 0
        counts["used_lanes"] = is_lane & (counts["sent_frames"] > 0)
        counts["delivered_bytes"] += counts["landed_bytes"]
        sums = {name: int(counts[name].sum()) for name in _SUMMED}
        return cls(**sums, longest_stall_s=int(counts["longest_stall_ps"].max(initial=0)) * 1e-12)

    def __add__(self, other: "Counters") -> "Counters":
        sums = {name: getattr(self, name) + getattr(other, name) for name in _SUMMED}
        return Counters(**sums, longest_stall_s=max(self.longest_stall_s, other.longest_stall_s))


_SUMMED = [field.name for field in fields(Counters) if field.name != "longest_stall_s"]
#: Fields of a Link, each of 64 bits.
_COUNTED = ["nic", "landed_bytes", "longest_stall_ps", *(name for name in _SUMMED if name != "used_lanes")]
_COUNTED_WORDS = np.array([Link.offset_of(name) // 8 for name in _COUNTED])


class Sending(NamedTuple):
    """What a link's congestion control allows and knows. NaN for what it doesn't."""

    window_frames: float = math.nan
    pace_bps: float = math.nan
    round_trip_s: float = math.nan


class Host:
    """What the NICs of a host share, one for each plane: its stripes, its writes and its peers'.

    Without `regions` it stores no bytes, and takes any write. With `stripes` 0, it takes no part in writes.
    `most_frames` bounds the frames of all its writes at one time, and `arrivals` those
    writes of peers that may wait to be taken.
    """

    def __init__(
        self,
        settings: Settings,
        planes: int = 1,
        stripes: int | None = None,
        regions: int = 0,
        most_frames: int = _MOST_CHUNKS,
        arrivals: int = ARRIVAL_SLOTS,
    ) -> None:
        self.planes = planes
        stripes = planes * settings.max_links if stripes is None else stripes
        # No more can be in flight than leave in a timeout. Each write may need one more, to end it.
        reserved = min(WRITE_SLOTS * min(stripes, _BUSY_STRIPES), most_frames + MAX_LANES)
        in_flight = min(4 * planes * settings.timeout_ps // settings.frame_ps, _MOST_CHUNKS)
        chunks = min(in_flight, 2 * most_frames) + 2 * reserved
        self._parts = _Parts(
            {
                "host": records.Host.itemsize,
                "arrivals": Arrival.itemsize * arrivals * bool(stripes),
                "stripes": Stripe.itemsize * stripes,
                "slots": Slot.itemsize * stripes * WRITE_SLOTS,
                "chunks": Chunk.itemsize * (chunks + stripes * WRITE_SLOTS * bool(regions)) * bool(stripes),
                "regions": Region.itemsize * regions,
            }
        )
        self.record: Any = self._parts["host"].view(records.Host)[0]
        self.address = self._parts.addresses["host"]
        self.regions = self._parts["regions"].view(Region)
        values = {
            name: at
            for name, at in self._parts.addresses.items()
            if self._parts.sizes[name] and name != "host"
        } | {
            "max_stripes": stripes,
            "arrival_slots": arrivals,
            "chunks_left": chunks,
            "reserved_chunks": 2 * reserved,
            "region_count": regions,
            "uses_all_planes": settings.lanes != 1,
        }
        for name, value in values.items():
            self.record[name] = value

    def stripe(self, address: int) -> Any:
        """The Stripe record at this address."""
        return self._parts["stripes"].view(Stripe)[(address - self.record["stripes"]) // Stripe.itemsize]

    def arrival(self, address: int) -> Any:
        """The Arrival record at this address."""
        return self._parts["arrivals"].view(Arrival)[(address - self.record["arrivals"]) // Arrival.itemsize]


class Nic:
    """Keep this for as long as compiled code uses `address`. Memory costs nothing until it is used.

    `ip` lets it use the IPv4 framing too. With `inbox_bytes`, each link keeps what it receives for
    `api.read`, and has a latency histogram of its own; without, payloads are only counted. `catch_up_ps` is
    how late `api.transmit` may be called without lowering the rate.
    """

    def __init__(
        self,
        settings: Settings,
        mac: int,
        ip: int = 0,
        *,
        inbox_bytes: int = 0,
        catch_up_ps: int = 0,
        host: Host | None = None,
    ) -> None:
        self.settings, self.mac, self.host = settings, mac, host or Host(settings, stripes=0)
        lane_links = LANE_LINKS // self.host.planes
        lanes = min(settings.lanes or MAX_LANES, lane_links // settings.peers - 1) if host else 0
        lanes, plane = lanes if lanes > 1 else 0, int(self.host.record["planes"])
        # A closed leader keeps its lanes until it is released.
        links = settings.max_links + min(settings.max_links * lanes, _CLOSED_LANES * lane_links)
        self._control = congestion.load(settings.cc)
        bucket_bits = min(links, settings.max_links + lane_links).bit_length()
        # Where it is never called late, it answers each frame before many more have come.
        replies = REPLY_SLOTS if catch_up_ps else min(1 << (links + _SPARE_REPLIES).bit_length(), REPLY_SLOTS)
        sizes = {
            "nic": records.Nic.itemsize,
            "timers": Timer.itemsize * (links + 1),
            "buckets": 8 << bucket_bits,
            "controls": CONTROL_BYTES * links,
            "links": Link.itemsize * links,
            "replies": Header.itemsize * replies,
            "latency": _HISTOGRAM_BYTES * (links if inbox_bytes else 1),
            "inboxes": inbox_bytes * links,
        }
        self._parts = _Parts(sizes)
        self.record: Any = self._parts["nic"].view(records.Nic)[0]
        self.address = self._parts.addresses["nic"]
        values = {name: at for name, at in self._parts.addresses.items() if name != "nic"} | {
            "mac": mac,
            "ip": ip,
            "idle": 1,
            "max_links": links,
            "reply_mask": replies - 1,
            "max_leaders": settings.max_links,
            "host": self.host.address,
            "plane": plane,
            "lanes": lanes,
            "lanes_left": lane_links - min(settings.peers, lane_links),
            "lanes_are_auto": settings.lanes is None,
            "bucket_shift": 63 - bucket_bits,
            "payload_bytes": settings.payload_bytes,
            "frame_ps": settings.frame_ps,
            "byte_ps": 8e12 / settings.rate_bps if settings.counting == "wire" else 0,
            "catch_up_ps": catch_up_ps,
            # Fine enough for each of the shortest frames to get a stamp of its own.
            "stamp_shift": min(max(int(settings.frame_ps >> 5).bit_length() - 1, 0), _COARSEST_STAMP_SHIFT),
            "timeout_ps": settings.timeout_ps,
            "overdue_ps": settings.overdue_ps,
            "rtt_code": rtt_code(settings.base_rtt_ns * 1000),
            "give_up_ps": settings.give_up_ps,
            "base_rtt_ps": round(settings.base_rtt_ns * 1000),
            "buffer_frames": settings.buffer_frames,
            "on_start": self._control.on_start.address,
            "on_ack": self._control.on_ack.address,
            "on_loss": self._control.on_loss.address,
            "inbox_bytes": inbox_bytes,
            "latency_stride": _HISTOGRAM_BYTES if inbox_bytes else 0,
            "random": random.Random(settings.seed << 48 | mac).getrandbits(63),
        }
        for name, value in values.items():
            self.record[name] = value
        self.host.record["nics"][plane], self.host.record["planes"] = self.address, plane + 1

    @property
    def links(self) -> NDArray[Any]:
        """The Link records that have been used. A released one has `nic` 0."""
        return self._parts["links"].view(Link)[: self.record["link_count"]]

    def link(self, address: int) -> NDArray[Any]:
        """An array of the one Link record at this address."""
        index = (address - self.record["links"]) // Link.itemsize
        return self._parts["links"].view(Link)[index : index + 1]

    def sending(self, peer_mac: int, vc: int) -> Sending:
        """Of the open link with a peer, which holds the window for all its lanes."""
        links = self.links
        is_leader = (links["nic"] != 0) & (links["lane"] == 0) & (links["state"] >= records.State.OPEN)
        for control in links["control"][is_leader & (links["peer_mac"] == peer_mac) & (links["vc"] == vc)]:
            view = np.frombuffer(
                self._parts["controls"], LinkView.dtype, 1, control - self.record["controls"]
            )[0]
            known = view["window"], view["rate"] * self.settings.rate_bps, view["rtt_s"]
            return Sending(*(float(each) or math.nan for each in known))
        return Sending()

    def latency(self, link: int | None = None) -> Histogram:
        """The round trips of a link, or of all if they share the NIC's histogram."""
        start = 0 if link is None else int(self.link(link)["latency"][0] - self.record["latency"])
        return Histogram(self._parts["latency"][start : start + _HISTOGRAM_BYTES].view(np.int64))

    def counters(self, leader: int) -> Counters:
        """Of a link with its lanes."""
        return Counters.of(self.links[self.links["leader"] == leader])

    def totals(self) -> Counters:
        """Over the links that have not been released."""
        return Counters.of(self.links)


class _Parts:
    """One block of memory, with a part of each of these sizes."""

    def __init__(self, sizes: dict[str, int]) -> None:
        *starts, end = accumulate((size + -size % _CACHE_LINE for size in sizes.values()), initial=0)
        self._block, self.sizes = allocate(np.uint8, end), sizes
        self._address = address_of(self._block)
        self.addresses = {name: self._address + start for name, start in zip(sizes, starts, strict=True)}

    def __getitem__(self, name: str) -> NDArray[np.uint8]:
        start = self.addresses[name] - self._address
        return self._block[start : start + self.sizes[name]]
