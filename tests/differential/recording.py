"""A simulated leaf's own tables and frames, which reach code that random ones seldom do."""

from typing import NamedTuple

from finsy.proto import p4r

from ttp_lab.results.measurements import Observer
from ttp_lab.runner.targets import prepare
from ttp_lab.sim.fabric import SimFabric
from ttp_lab.sim.target import Experiment
from ttp_switch.p4runtime.reconcile import written_state


class Recording(NamedTuple):
    updates: list[p4r.Update]  # that bring an empty switch to the leaf's last state
    arrivals: list[tuple[int, bytes]]  # a port and a frame


def recorded_leaf(workload, **settings):
    """The first leaf of a k=4 fat-tree."""
    fabric = SimFabric(prepare(workload, topology="fat-tree:k=4", size="1MB", **settings))
    name = fabric.topology.ports[fabric.topology.hosts[0]][1].peer
    experiment = Experiment(fabric, Observer())
    taps = {port: fabric.watch(name, port) for port in fabric.topology.ports[name]}
    experiment.run()
    arrivals = sorted((frame.arrival_ps, port, frame.data) for port, tap in taps.items() for frame in tap)
    updates = []
    for entity in written_state(fabric.devices[name]):
        exists = entity.HasField("meter_entry") or entity.table_entry.is_default_action
        if not entity.HasField("counter_entry"):
            updates.append(p4r.Update(type="MODIFY" if exists else "INSERT", entity=entity))
    return Recording(updates, [(port, data) for _, port, data in arrivals])
