"""How much room the link layer needs on each cable and in each switch, in bytes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ttp_input.errors import InputError
from ttp_input.units import format_size
from ttp_lab.flows import Floats, Ints
from ttp_lab.scenario.model import Scenario
from ttpoe.settings import Settings
from ttpoe.wire import HEADER_BYTES, VC_COUNT

#: Of a shared buffer, for each queue of each port.
RESERVED_BYTES = 4096
CREDIT_BYTES = 128
#: A link-level ACK waits for as long as this takes.
LINK_ACK_BYTES = 2048
#: What a payload gains in headers, with a tag and the INT of the longest path.
_MOST_HEADER_BYTES = 256
_HEADROOM_DELAYS = 3
#: A selective replay holds up the ACKs for a second round trip.
_REPLAY_ROUND_TRIPS = 3
_PFC_ALPHA, _LOSSY_ALPHA = 1 / 8, 1.0
_REPLAYS_IN_A_TRIP = 3
_LONGEST_TIMEOUT_S = 3600


class Room(NamedTuple):
    """Arrays shaped (cables, 2) are for end `a`, then end `b`. Those of hosts hold 0."""

    longest_bytes: int  # of a usual frame
    replay_bytes: Ints  # by cable: what may await a link-level ACK
    alpha: Floats
    #: For each VC: PFC's headroom, and what the other end has credits for.
    headroom_bytes: Ints
    credit_bytes: Ints
    shared_bytes: Ints  # by switch


def has_link_layer(scenario: Scenario) -> bool:
    return scenario.flow_control != "none" or scenario.link_retry or bool(scenario.shared_buffer_bytes)


def room(scenario: Scenario) -> Room:
    """Raises InputError if `shared_buffer` is too small to keep what the flow control promises."""
    topology, cables = scenario.topology, scenario.topology.cables
    numbers = {name: number for number, name in enumerate(topology.switches)}
    owner = np.array([(numbers.get(cable.a, -1), numbers[cable.b]) for cable in cables])
    rate_bps, delay_ns, frames = np.array(
        [(c.rate_bps, c.delay_ns, c.buffer_frames) for c in cables], float
    ).T
    longest_bytes, vcs = (
        topology.payload_bytes + _MOST_HEADER_BYTES,
        len(np.unique(scenario.flows.vc)) or VC_COUNT,
    )
    delay_bytes = rate_bps * delay_ns / 8e9
    round_trip_bytes = 2 * delay_bytes + 4 * longest_bytes
    replay_bytes = _REPLAY_ROUND_TRIPS * (round_trip_bytes + LINK_ACK_BYTES) * scenario.link_retry
    queue_bytes = frames * (topology.payload_bytes + HEADER_BYTES)

    def by_switch(by_cable: Floats) -> Floats:
        return np.bincount(owner.ravel() + 1, np.repeat(by_cable, 2))[1:].astype(float)

    def by_end(values: Floats) -> Ints:
        return np.where(owner < 0, 0, values.reshape(len(cables), -1)).astype(np.int64)

    headroom_bytes = credit_bytes = np.zeros(len(cables))
    if scenario.flow_control == "pfc":
        headroom_bytes = np.maximum(_HEADROOM_DELAYS * delay_bytes, round_trip_bytes) + replay_bytes
    own_bytes = headroom_bytes + RESERVED_BYTES
    if scenario.flow_control == "credit":
        own_bytes = np.full(len(cables), 2.0 * (longest_bytes + CREDIT_BYTES))
        credit_bytes = np.maximum(queue_bytes, own_bytes)
    shared_bytes = by_switch(queue_bytes)
    if scenario.shared_buffer_bytes:
        needed_bytes = vcs * by_switch(own_bytes)
        _check(scenario, needed_bytes)
        shared_bytes = scenario.shared_buffer_bytes - needed_bytes
        if scenario.flow_control == "credit":
            share = shared_bytes / vcs / by_switch(round_trip_bytes)
            credit_bytes = own_bytes[:, None] + share[owner] * round_trip_bytes[:, None]
    alpha = scenario.buffer_alpha or (_PFC_ALPHA if scenario.flow_control == "pfc" else _LOSSY_ALPHA)
    return Room(
        longest_bytes,
        replay_bytes.astype(np.int64),
        np.where(owner < 0, 0, alpha * rate_bps[:, None] / topology.host_rate_bps),
        by_end(headroom_bytes),
        by_end(credit_bytes),
        shared_bytes.astype(np.int64),
    )


def _check(scenario: Scenario, needed_bytes: Floats) -> None:
    if needed_bytes.max() > (scenario.shared_buffer_bytes or 0):
        what = {"pfc": "PFC's headroom", "credit": "two frames' credits", "none": "a reserve"}
        raise InputError(
            f"shared_buffer: {scenario.topology.switches[needed_bytes.argmax()]} needs "
            f"{format_size(needed_bytes.max())} for {what[scenario.flow_control]} on each port and VC, "
            f"and has {format_size(scenario.shared_buffer_bytes or 0)}"
        )


def with_patience(settings: Settings, scenario: Scenario) -> Settings:
    """An endpoint's, over the link layer. Its window keeps the cable busy while replays delay some frames."""
    replays_ns = (
        2
        * _REPLAYS_IN_A_TRIP
        * max(cable.delay_ns for cable in scenario.topology.cables)
        * scenario.link_retry
    )
    timeout_s = min(
        settings.min_timeout_s + _longest_wait_s(scenario, settings.base_rtt_ns * 1e-9), _LONGEST_TIMEOUT_S
    )
    return replace(settings, base_rtt_ns=settings.base_rtt_ns + replays_ns, min_timeout_s=timeout_s)


def _longest_wait_s(scenario: Scenario, round_trip_s: float) -> float:
    """How much longer a frame may wait than in queues of `buffer` frames. No timeout should be shorter.

    A shared buffer can give most of itself to one queue. With flow control, a frame may be behind all
    that the hosts have in flight, unless the switches hold less than that.
    """
    topology, cables = scenario.topology, scenario.topology.cables
    if scenario.flow_control == "none" and not scenario.shared_buffer_bytes:
        return 0
    sizes = room(scenario)
    waiting_bytes = float(sizes.shared_bytes.max())
    if scenario.flow_control != "none":
        held_bytes = sizes.shared_bytes.sum() + VC_COUNT * (sizes.headroom_bytes + sizes.credit_bytes).sum()
        hosts_bps = sum(cable.rate_bps for cable in cables if cable.a in topology.host_index)
        waiting_bytes = max(waiting_bytes, min(float(held_bytes), 2 * round_trip_s * hosts_bps / 8))
    return 8 * waiting_bytes / min(cable.rate_bps for cable in cables)
