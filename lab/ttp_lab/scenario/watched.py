"""The flows and cables that the setting `watch` names."""

from dataclasses import replace

import numpy as np

from ttp_input.errors import InputError, shown, unknown
from ttp_lab.scenario.model import Scenario

MAX_WATCHED = 1000
#: Rows of both tables, if every step takes its ideal time.
MAX_ROWS = 5_000_000


def with_watched(scenario: Scenario) -> Scenario:
    """A name is a flow's, a label, two hosts such as `h0-h5`, or a cable."""
    flows, topology = scenario.flows, scenario.topology
    chosen, cables = np.zeros(len(flows), bool), []
    for name in scenario.watch:
        src, dash, dst = name.lower().partition("-")
        if name in flows.names:
            chosen[flows.names.index(name)] = True
        elif name in flows.labels:
            chosen |= flows.label == flows.labels.index(name)
        elif src in topology.host_index and dst in topology.host_index:
            if not (between := (flows.src == topology.host(src)) & (flows.dst == topology.host(dst))).any():
                raise InputError(f"watch: no flow goes from {src} to {dst}")
            chosen |= between
        elif dash:
            cables.append(topology.cable_named(name))
        else:
            raise InputError(
                f"watch: {unknown('flow or label', name, [*filter(None, flows.names), *flows.labels])}"
            )
    if (count := int(chosen.sum()) + len(cables)) > MAX_WATCHED:
        raise InputError(
            f"watch: {shown(scenario.watch)} are {count:,} flows and cables; the limit is {MAX_WATCHED:,}"
        )
    if scenario.watch_interval_s:
        rows = count * scenario.steps * scenario.expected_step_s / scenario.watch_interval_s
        if rows > MAX_ROWS:
            raise InputError(f"watch_interval: that makes {rows:,.0f} rows; the limit is {MAX_ROWS:,}")
    watched_flows, watched_cables = tuple(np.flatnonzero(chosen).tolist()), tuple(dict.fromkeys(cables))
    return replace(scenario, watched_flows=watched_flows, watched_cables=watched_cables)
