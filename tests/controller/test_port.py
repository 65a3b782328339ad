"""The phases of a port, under any order of events."""

import itertools

from ttp_controller.view.port import Event, Phase, Port


def histories():
    for events in itertools.product(Event, repeat=5):
        port = Port(("leaf0", 1), 10**9, 64)
        for event in events:
            earlier = port.phase, port.trusted
            yield earlier, event, port.on(event), port


def test_only_evidence_brings_a_port_up_or_gives_it_trust_and_only_long_silence_takes_trust_away():
    reached = set()
    for (phase, was_trusted), event, changed, port in histories():
        reached.add(port.phase)
        assert changed == (port.phase is not phase)
        assert port.led_to_switch or not port.trusted
        if changed and port.up:
            assert event is Event.CROSSED
        if port.trusted and not was_trusted:
            assert event in (Event.CROSSED, Event.VOUCHED_FOR)
        if was_trusted and not port.trusted:
            assert (phase, event) == (Phase.DOWN, Event.ABANDONED)
        if event in (Event.CROSSED, Event.UNANSWERED):
            assert port.settled
    assert reached == set(Phase)
