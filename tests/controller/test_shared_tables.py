"""Switches that are sent the same entries share them, and nothing shows it but time and memory."""

import random

import pytest

import ttp_p4
from tests.controller.fabrics import booted, cause, frame
from ttp_controller.pipeline import Pipeline
from ttp_lab.faults import FaultKind
from ttp_switch import pipeline
from ttp_switch.p4runtime.device import Device
from ttp_switch.p4runtime.schema import Schema
from ttp_switch.switch import Switch

PROGRAM = ttp_p4.load()
PIPELINE = Pipeline(PROGRAM)
VALUES = {
    "own_hosts": [("attached", (port, 1, 0)) for port in (1, 2)],
    "ingress_ports": [("host_port", ()), ("switch_port", (1,))],
}


def versions(fabric, table):
    """How many different copies of a table the leaves have."""
    leaves = [device.switch.tables for name, device in fabric.devices.items() if name.startswith("leaf")]
    name = next(name for name in leaves[0] if name.endswith(f".{table}"))
    assert all(tables[name].version is not None for tables in leaves)
    return len({id(tables[name].version) for tables in leaves})


def behaviour(device):
    """An unknown source goes to the controller, unless its port is a switch's."""
    sent = [device.switch.process(frame(src=key), port) for key in range(1, 20) for port in (1, key)]
    return [len(frames) for frames in sent], device.read(PIPELINE.read_all({}))


@pytest.mark.parametrize("table", VALUES)
@pytest.mark.parametrize("seed", range(3))
def test_switches_that_share_a_table_hold_and_do_what_lone_ones_would(table, seed):
    chance, compiled, schema = random.Random(seed), pipeline.Pipeline(PROGRAM.json), Schema(PROGRAM.p4info)
    pairs = [
        [Device(Switch(compiled, queues=4), each) for each in (schema, Schema(PROGRAM.p4info))]
        for _ in range(4)
    ]
    held = {}
    for number in range(15):
        keys = chance.sample(range(1, 20), 5)
        values = {key: chance.choice(VALUES[table] + [None] * bool(held.get(key))) for key in keys}
        batch = tuple(PIPELINE.update(table, (key,), bool(held.get(key)), values[key]) for key in keys)
        held |= values
        # The first switch misses one batch, and the second another, so both go their own ways.
        for sharing, lone in (
            pair for index, pair in enumerate(pairs) if (index, number) not in ((0, 5), (1, 9))
        ):
            assert sharing.write(batch) == lone.write(list(batch))
        assert all(behaviour(sharing) == behaviour(lone) for sharing, lone in pairs)
    name = next(name for name in compiled.program.tables if name.endswith(f".{table}"))
    third, fourth = (sharing.switch.tables[name].version for sharing, _ in pairs[2:])
    assert third is fourth is not None


def test_all_leaves_share_their_hosts_and_each_pod_its_paths_also_after_changes():
    fabric = booted("fat-tree:k=6")
    assert (versions(fabric, "hosts"), versions(fabric, "leaves")) == (1, 6)
    writes = fabric.planes[0].writes
    fabric.send("h3", frame(src=0x020000000007))
    cause(fabric, FaultKind.SWITCH_DRAIN, node="core0")
    fabric.run_for(0.1)
    assert fabric.controller.ready and fabric.planes[0].writes > writes + 2 * 18
    assert (versions(fabric, "hosts"), versions(fabric, "leaves")) == (1, 6)
