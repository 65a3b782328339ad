import dataclasses

import pytest
from finsy.proto import p4r

import ttp_p4
from tests.controller.fabrics import booted, cause, permutation, restart, said, step_s
from ttp_controller.pipeline import PathListEntry, Pipeline, Settings
from ttp_lab import api
from ttp_lab.faults import FaultKind
from ttp_lab.scenario.model import Tenant
from ttp_p4.program import JSON_NAME, P4INFO_NAME

PIPELINE = Pipeline(ttp_p4.load())


def held_by(fabric, switch):
    return PIPELINE.decode_all(fabric.devices[switch].read(PIPELINE.read_all({})))


@pytest.mark.parametrize(
    "settings",
    [{}, {"lanes": 1}, {"routing": "wcmp"}, {"tenants": (Tenant("all", tuple(range(16)), 10**13),)}],
)
def test_a_restarted_controller_writes_nothing(settings):
    fabric = booted(**settings)
    traffic = permutation(fabric, 500_000)
    step_s(fabric, traffic)
    step_s(fabric, traffic)
    writes = fabric.planes[0].writes
    restart(fabric)
    for _ in range(4):
        step_s(fabric, traffic)
    assert fabric.controller.ready
    assert len(fabric.controller.view.hosts.by_mac) == 16
    assert fabric.planes[0].writes == writes


def test_a_rebooted_switch_gets_back_what_it_had_with_new_path_numbers():
    fabric = booted()
    before = held_by(fabric, "leaf2")
    cause(fabric, FaultKind.SWITCH_STOP, node="leaf2")
    cause(fabric, FaultKind.SWITCH_START, node="leaf2")
    assert held_by(fabric, "leaf2") != before
    fabric.run_for(0.1)
    after = held_by(fabric, "leaf2")
    old, new = (held.pop("leaf_settings")[()][1] for held in (before, after))
    old_lists, new_lists = before.pop("leaves"), after.pop("leaves")
    assert (after, new_lists.keys()) == (before, old_lists.keys())
    for key in old_lists:
        was, now = (PathListEntry(*lists[key][1]) for lists in (old_lists, new_lists))
        assert now != was == now._replace(list_number=was.list_number)
    changed = [name for name, was, now in zip(Settings._fields, old, new, strict=False) if was != now]
    assert changed == ["first_path_number"]


def test_a_switch_that_is_dead_at_a_restart_holds_up_no_other():
    fabric = booted()
    cause(fabric, FaultKind.SWITCH_STOP, node="core0")
    restart(fabric)
    fabric.run_for(1.1)
    assert fabric.controller.ready
    step_s(fabric, permutation(fabric, 100_000))
    assert fabric.frame_counts().dropped == 0


def test_a_partly_refused_batch_is_repaired():
    fabric = booted()
    traffic = permutation(fabric, 500_000)
    for device in fabric.devices.values():
        stray = PIPELINE.update("placements", (0x98ED5C000001, 0x98ED5C000009, 1), False, ("place", (3,)))
        assert not device.write([stray])
    fabric.controller.declare("job", [[(0x98ED5C000001, 0x98ED5C000009, 1, 1000)]], round(fabric.now_s * 1e9))
    fabric.run_for(0.05)
    assert "will be read again" in said(fabric, "switch")[0]
    assert (
        held_by(fabric, "leaf0")["placements"]
        == fabric.controller.reconciler.installed["leaf0"]["placements"]
    )
    assert held_by(fabric, "leaf0")["placements"][0x98ED5C000001, 0x98ED5C000009, 1] != ("place", (3,))
    step_s(fabric, traffic)


def test_no_write_on_the_way_leaves_a_leaf_pointing_at_a_missing_path():
    fabric = booted()
    device, checked = fabric.devices["leaf0"], []
    write = device.write

    def one_at_a_time(updates):
        for update in reversed(updates):  # a batch may be applied in any order
            assert not write([update])
            held = held_by(fabric, "leaf0")
            for _, (first, count, *_) in held["leaves"].values():
                assert all((index,) in held["paths"] for index in range(first, first + count))
            checked.append(update.type)
        return []

    device.write = one_at_a_time
    for drained in (True, False):
        fabric.controller.drain("core1", None, drained, round(fabric.now_s * 1e9))
        fabric.run_for(0.02)
    assert set(checked) == {p4r.Update.INSERT, p4r.Update.MODIFY, p4r.Update.DELETE}


def test_links_beyond_a_full_placement_table_still_run(tmp_path):
    program = ttp_p4.load()
    text = program.p4info_path.read_text()
    start = text.index('alias: "placements"')
    (tmp_path / P4INFO_NAME).write_text(text[:start] + text[start:].replace("size: 16384", "size: 3", 1))
    (tmp_path / JSON_NAME).write_bytes(program.json)
    result = api.run("alltoall", size="20KB", declare=True, program=str(tmp_path))
    assert not result.errors
    assert dataclasses.astuple(result.measured.frames)[1:4] == (0, 0, 0)
    assert not [event for event in result.measured.events if event.kind == "switch"]
