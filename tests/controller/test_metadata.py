"""The operator's orders outlive the controller that took them."""

import random

import numpy as np
import pytest

from tests.controller.fabrics import SMALL, booted, cause, cut_off, now_ns, permutation, restart, said, step_s
from ttp_controller import core
from ttp_controller.pipeline import with_metadata
from ttp_lab.faults import FaultKind
from ttp_topologies.graph import host_mac


def drained(fabric):
    return {end for end, port in fabric.controller.view.cabling.ports.items() if port.drained}


def order(fabric, method, *arguments):
    getattr(fabric.controller, method)(*arguments, now_ns(fabric))
    fabric.run_for(0.05)


def phases(seed, hosts=16):
    chance = random.Random(seed)
    pairs = [[chance.sample(range(hosts), 2) for _ in range(hosts)] for _ in range(3)]
    return [
        [(host_mac(a), host_mac(b), 2, chance.randint(1, 10**6)) for a, b in set(map(tuple, each))]
        for each in pairs
    ]


def declared(fabric):
    return [(job.name, [sorted(phase) for phase in job.phases]) for job in fabric.controller.planner.jobs]


@pytest.mark.parametrize("routing", ["adaptive", "ecmp"])
def test_drains_and_jobs_outlive_a_restart_that_writes_nothing(routing):
    fabric = booted(routing=routing)
    order(fabric, "drain", "core1", None, True)
    order(fabric, "drain", "leaf2", 3, True)
    for seed, name in enumerate(["zebra", "gone", 'entraînement "2"']):
        order(fabric, "declare", name, phases(seed))
    order(fabric, "declare", "gone", [])
    before = drained(fabric), declared(fabric), fabric.controller.planner.job_of, fabric.planes[0].writes
    restart(fabric)
    fabric.run_for(3)
    assert fabric.controller.ready
    planner = fabric.controller.planner
    assert (drained(fabric), declared(fabric), planner.job_of, fabric.planes[0].writes) == before
    order(fabric, "declare", "zebra", [])
    order(fabric, "drain", "core1", None, False)
    restart(fabric)
    fabric.run_for(0.1)
    assert (drained(fabric), declared(fabric)) == ({("leaf2", 3)}, before[1][1:])


def test_a_drained_switch_that_is_off_during_a_restart_comes_back_to_no_traffic():
    fabric = booted(SMALL)
    order(fabric, "drain", "spine0", None, True)
    cause(fabric, FaultKind.SWITCH_STOP, node="spine0")
    restart(fabric)
    fabric.run_for(15)
    cause(fabric, FaultKind.SWITCH_START, node="spine0")
    fabric.run_for(3)
    passed = fabric.watch("spine0", 1)
    step_s(fabric, permutation(fabric, 100_000))
    assert not [tapped for tapped in passed if tapped.data[12:14] != b"\x88\xcc"]
    assert fabric.controller.view.cabling.ports["spine0", 1].state == "drained"


def test_a_late_switch_adds_its_part_of_a_job_and_undoes_no_newer_order():
    fabric = booted(SMALL)
    order(fabric, "drain", "leaf0", 3, True)
    for seed, name in enumerate(["kept", "gone"]):
        order(fabric, "declare", name, phases(seed, 4))
    before = declared(fabric)
    mend = cut_off(fabric, "leaf0")
    restart(fabric)
    fabric.run_for(1.5)
    order(fabric, "drain", "leaf0", 3, False)
    order(fabric, "declare", "gone", [])
    mend()
    fabric.run_for(0.1)
    assert (drained(fabric), declared(fabric)) == (set(), before[:1])


def test_a_controller_that_returns_after_another_takes_that_ones_orders():
    fabric = booted(SMALL)
    plane, first = fabric.planes[0], fabric.controller
    order(fabric, "drain", "leaf0", 3, True)
    order(fabric, "declare", "old", phases(1, 4))
    for switch in plane.devices:
        first.disconnected(switch, now_ns(fabric))
    restart(fabric)
    fabric.run_for(0.1)
    order(fabric, "drain", "leaf0", 3, False)
    order(fabric, "drain", "leaf1", 4, True)
    order(fabric, "declare", "old", [])
    order(fabric, "declare", "new", phases(2, 4))
    before = drained(fabric), declared(fabric), plane.writes
    plane._make_controller = lambda: first
    restart(fabric)
    fabric.run_for(3)
    assert (drained(fabric), declared(fabric), plane.writes) == before


def test_metadata_that_someone_else_left_is_overwritten():
    fabric = booted(SMALL)
    pipeline, chance = fabric.controller.view.pipeline, random.Random(1)
    before = {
        table: dict(entries) for table, entries in fabric.controller.reconciler.installed["leaf0"].items()
    }
    for table, count in (("egress_ports", 8), ("own_hosts", 3), ("leaf_settings", 11)):
        for key, (action, params) in before[table].items():
            value = with_metadata(
                action, params[: None if table == "leaf_settings" else count], b"\x01" + chance.randbytes(9)
            )
            assert not fabric.devices["leaf0"].write([pipeline.update(table, key, True, value)])
    restart(fabric)
    fabric.run_for(0.1)
    assert fabric.controller.reconciler.installed["leaf0"] == before


def test_a_job_too_large_to_note_is_still_placed(monkeypatch):
    monkeypatch.setattr(core, "MOST_JOB_BYTES", 10)
    fabric = booted(SMALL)
    order(fabric, "declare", "job", [[(host_mac(0), host_mac(2), 2, 1000)]])
    assert "leaf0 keeps no jobs" in said(fabric, "switch")[0]
    assert len(fabric.controller.reconciler.installed["leaf0"]["placements"]) == 1


def test_a_job_declared_in_numpy_arrays_is_kept_too():
    fabric = booted(SMALL)
    transfer = (host_mac(0), host_mac(2), 2, 10**6)
    order(fabric, "declare", "arrays", [np.array([transfer])])
    restart(fabric)
    fabric.run_for(0.1)
    assert declared(fabric) == [("arrays", [[transfer]])]
