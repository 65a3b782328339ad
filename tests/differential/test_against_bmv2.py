"""Quick, seeded runs of the comparison. `python -m tests.differential` makes long ones."""

import os
from pathlib import Path

import pytest

import ttp_p4
from tests.differential import bmv2
from tests.differential.compare import Difference, compare
from tests.differential.programs import compiled, tutorial_sources
from tests.differential.recording import recorded_leaf
from tests.p4runtime.messages import PROGRAM
from ttpoe.decode import decode_frame

TUTORIALS = os.environ.get("P4_TUTORIALS")


@pytest.fixture(autouse=True)
def _needs_bmv2():
    if reason := bmv2.why_unavailable():
        pytest.skip(reason)


def test_the_fabric_program_does_the_same_on_both():
    tally = compare(ttp_p4.load(), 2000, seed=1)
    assert tally.frames_out > 200 and len(tally.counted["drops"]) >= 6


def test_a_leaf_steers_real_traffic_the_same_on_both():
    """Which events a seed reaches changes with the program, so it goes on until three kinds are compared."""
    recording, events = recorded_leaf("permutation", lanes=1), set()
    for seed in range(9, 41, 2):
        tally = compare(ttp_p4.load(), 2000, seed, recordings=[recording])
        assert tally.frames_out > 500
        events.update(tally.counted["events"])
        if len(events) >= 3:
            break
    assert len(events) >= 3


def test_a_leaf_spreads_real_lanes_the_same_on_both():
    recording = recorded_leaf("permutation")
    assert any(fields["lane"] for _, frame in recording.arrivals if (fields := decode_frame(frame)))
    assert compare(ttp_p4.load(), 2000, seed=1, recordings=[recording]).frames_out > 500


def test_every_kind_of_entity_does_the_same_on_both():
    assert compare(PROGRAM, 2000, seed=1).frames_out > 500


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"order":["packet_in","ethernet","label"]', b'"order":["packet_in","label"]'),  # bytes
        (b'"algo":"crc16"', b'"algo":"csum16"'),  # ports
        (b'{"op":"count"', b'{"op":"log_msg"'),  # counters
    ],
)
def test_a_switch_that_does_something_else_is_found_out(old, new):
    assert old in PROGRAM.json
    with pytest.raises(Difference):
        compare(PROGRAM, 2000, seed=1, our_json=PROGRAM.json.replace(old, new))


@pytest.mark.skipif(not TUTORIALS, reason="P4_TUTORIALS does not name a checkout of p4lang/tutorials")
def test_the_tutorials_solutions_do_the_same_on_both():
    sources = list(tutorial_sources(Path(TUTORIALS)))
    assert sources
    for source in sources:
        assert compare(compiled(source), 1000, seed=1).frames_out, source
