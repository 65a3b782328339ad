"""htsim's .topo files: a Clos fabric given by the radices of its tiers."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

from ttp_input import units
from ttp_input.errors import InputError, located, unknown
from ttp_input.text import rows
from ttp_topologies.clos import Clos
from ttp_topologies.graph import Medium, Topology

HEADER_KEYS = ("Nodes", "Tiers", "Podsize")
TIER_KEYS = (
    *("Downlink_speed_Gbps", "Downlink_Latency_ns", "Switch_Latency_ns", "Radix_Down", "Radix_Up"),
    *("Queue_Down", "Queue_Up", "Oversubscribed", "Bundle"),
)
_SPELLING = {key.lower(): key for key in (*HEADER_KEYS, "Tier", *TIER_KEYS)}
_MAY_BE_ZERO = ("Tier", "Downlink_Latency_ns", "Switch_Latency_ns")


@dataclass
class _Section:
    """The header, or one tier."""

    path: Path
    title: str
    line: int | None = None
    values: dict[str, int] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)

    def __getitem__(self, key: str) -> int:
        if key not in self.values:
            raise InputError(f"{self.title} has no {key}", self.path, self.line)
        return self.values[key]

    def error(self, key: str, cause: str) -> InputError:
        return InputError(cause, self.path, self.lines.get(key, self.line))

    def divided(self, key: str, by: int, by_what: str) -> int:
        if self[key] % by:
            raise self.error(key, f"{key} {self[key]} is not a multiple of {by_what} ({by})")
        return self[key] // by

    def expect(self, key: str, value: int, reason: str) -> None:
        if self[key] != value:
            raise self.error(key, f"{key} is {self[key]}, but {reason} need {value}")


def read_topo(path: Path, text: str) -> Topology:
    header, tiers = _sections(path, text)
    with located(path):
        topology = _shape(header, tiers).build(path.name)
    return replace(topology, notes=tuple(f"{path.name}: {note}" for note in _notes(tiers)))


def _sections(path: Path, text: str) -> tuple[_Section, list[_Section]]:
    section = header = _Section(path, "the header")
    tiers: dict[int, _Section] = {}
    for line, words in rows(text):
        with located(path, line):
            if (key := _SPELLING.get(words[0].lower())) is None:
                raise InputError(unknown("key", words[0], _SPELLING.values()))
            if len(words) != 2:
                raise InputError(f"{key} takes one number")
            value = units.whole(words[1], key, least=0 if key in _MAY_BE_ZERO else 1, most=10**9)
            if key == "Tier":
                if value in tiers or value >= header["Tiers"]:
                    raise InputError(f"Tier {value} is repeated, or beyond the {header['Tiers']} tiers")
                section = tiers[value] = _Section(path, f"tier {value}", line)
            elif (key in HEADER_KEYS) != (section is header):
                raise InputError(f"{key} belongs {'before the first' if key in HEADER_KEYS else 'in a'} Tier")
            elif key in section.values:
                raise InputError(f"{key} is given twice in {section.title}")
            else:
                section.values[key], section.lines[key] = value, line
    if header["Tiers"] not in (2, 3):
        raise header.error("Tiers", f"Tiers must be 2 or 3, not {header['Tiers']}")
    if len(tiers) != header["Tiers"]:
        raise header.error("Tiers", f"Tiers is {header['Tiers']}, but the file describes {len(tiers)}")
    return header, [tiers[number] for number in sorted(tiers)]


def _shape(header: _Section, tiers: list[_Section]) -> Clos:
    leaf, spine, *core = tiers
    bundles = [tier.values.get("Bundle", 1) for tier in tiers] + [1]
    if bundles[0] != 1:
        raise leaf.error("Bundle", "a host has one cable, so tier 0 takes no Bundle")
    pods = header.divided("Nodes", header["Podsize"], "Podsize")
    leaves = header.divided("Podsize", leaf["Radix_Down"], "tier 0's Radix_Down")
    spines = leaf.divided("Radix_Up", bundles[1], "tier 1's Bundle")
    spine.expect("Radix_Down", leaves * bundles[1], f"{leaves} leaves a pod")
    if core:
        core[0].expect("Radix_Down", pods * bundles[2], f"{pods} pods")
    else:
        header.expect("Podsize", header["Nodes"], "two tiers")
    uplinks = spine.divided("Radix_Up", bundles[2], "tier 2's Bundle") if core else 0
    media = [_medium(tier, below) for tier, below in zip(tiers, [None, *tiers], strict=False)]
    return Clos(pods, leaves, spines, leaf["Radix_Down"], uplinks, media, bundles[1:3])


def _medium(tier: _Section, below: _Section | None) -> Medium:
    # A path crosses two cables at each switch, so each cable takes half the latency of its switches.
    switches_ns = sum(end.values.get("Switch_Latency_ns", 0) for end in (tier, below) if end)
    with located(tier.path, tier.lines.get("Downlink_speed_Gbps")):
        rate_bps = units.rate_bps(f"{tier['Downlink_speed_Gbps']}G")
    medium = Medium(rate_bps, tier["Downlink_Latency_ns"] + switches_ns // 2)
    if queue_bytes := max(tier.values.get("Queue_Down", 0), below.values.get("Queue_Up", 0) if below else 0):
        return replace(medium, buffer_bytes=queue_bytes)
    return medium


def _notes(tiers: list[_Section]) -> list[str]:
    notes = []
    if any(tier.values.get("Switch_Latency_ns") for tier in tiers):
        notes.append("Switch_Latency_ns is added to the cables' delays")
    if any(key in tier.values for tier in tiers for key in ("Queue_Up", "Queue_Down")):
        notes.append("queue sizes become full frames, and both ends of a cable get the larger")
    for tier, above in zip(tiers, [*tiers[1:], None], strict=True):
        if above is None:
            unused = [key for key in ("Radix_Up", "Queue_Up") if key in tier.values]
            notes += [f"{key} of the top tier is not used" for key in unused]
        elif "Oversubscribed" in tier.values:
            down = tier["Radix_Down"] * tier["Downlink_speed_Gbps"]
            ratio = down / (tier["Radix_Up"] * above["Downlink_speed_Gbps"])
            if ratio != tier["Oversubscribed"]:
                notes.append(f"{tier.title} is oversubscribed {ratio:g} times by its radices, which rule")
    return notes
