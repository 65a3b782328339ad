"""A job with one rank on each of some hosts of a live fabric."""

import contextlib
import json
import socket
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ttp_input.errors import InputError
from ttp_lab.errors import LiveError
from ttp_lab.live.controller.control import PROBE_S, in_charge
from ttp_lab.live.fabric.running import Running
from ttp_lab.live.network.layout import Layout
from ttp_lab.live.run import hosts, joined
from ttp_lab.observe.outlets import LOOPBACK
from ttp_lab.runner.launch.job import Job, free_port, places
from ttp_lab.scenario.endpoint_config import lanes_offered
from ttp_lab.scenario.model import Scenario
from ttpoe import variables
from ttpoe.settings import Settings


def run(job: Job, fabric: Running, scenario: Scenario) -> int:
    """Gives the exit status. The scenario has the endpoints' settings."""
    layout, topology = fabric.layout, fabric.layout.topology
    names = job.hosts_in(topology)
    if len(set(joined.tenants_of_hosts(fabric)[list(map(topology.host, names))])) > 1:
        raise InputError("the ranks' hosts are in different tenants; name those of one with --hosts")
    settings = hosts.settings(
        topology, layout.counting, scenario.cc, scenario.payload_bytes, lanes_offered(scenario)
    )
    with layout.namespace(names[0]).entered():
        port = free_port()
    common = {
        **layout.claim.environment(),
        **places(hosts=job.ranks, ranks_on_each=1, master=str(layout.end(names[0]).ip), port=port),
        "LOCAL_RANK": "0",
        "RES_OPTIONS": "attempts:0",  # no name server can be reached, so none is waited for
        variables.CONTROLLER: layout.claim.name,
    }
    own = [{"GROUP_RANK": str(rank), **_of_host(layout, name, settings)} for rank, name in enumerate(names)]
    with contextlib.ExitStack() as stack:
        for name in names:
            stack.enter_context(layout.reserved(name))
        stack.callback(_withdraw, layout, job.name)
        pids = [layout.namespace(name).pid for name in names]
        return job.run(
            common, own, pids, settings.give_up_ps / 1e12, stack.enter_context(_hosts_file(layout))
        )


@contextlib.contextmanager
def _hosts_file(layout: Layout) -> Iterator[str]:
    """PyTorch looks up the name of each address that it meets, and warns if that fails."""
    names = {LOOPBACK: f"localhost {socket.gethostname()}"}
    names |= {str(layout.end(host).ip): host for host in layout.topology.hosts}
    with tempfile.NamedTemporaryFile("w", prefix="hosts-", dir=layout.claim.folder) as file:
        file.writelines(f"{form}{ip} {name}\n" for form in ("", "::ffff:") for ip, name in names.items())
        file.flush()
        yield file.name


def replay_options(fabric: Running, scenario: Scenario, given: Mapping[str, Any]) -> dict[str, Any]:
    """For the simulator, to have the same fabric."""
    kept = {key: value for key, value in given.items() if not key.startswith("topology.")}
    layout = fabric.layout
    return {"routing": scenario.routing, **kept, "topology": layout.topology, "counting": layout.counting}


def _of_host(layout: Layout, host: str, common: Settings) -> dict[str, str]:
    interfaces = [layout.end(host, plane).interface for plane in layout.topology.planes]
    return {
        "GLOO_SOCKET_IFNAME": interfaces[0],
        variables.INTERFACES: ",".join(interfaces),
        variables.SETTINGS: _as_json(hosts.of_planes(layout.topology, host, common)),
    }


def _as_json(settings: Sequence[Settings]) -> str:
    """A rank knows best how many peers it has."""
    return json.dumps([{k: v for k, v in asdict(each).items() if k != "peers"} for each in settings])


def _withdraw(layout: Layout, job: str) -> None:
    """A rank that was killed could not."""
    for plane in layout.topology.planes:
        with contextlib.suppress(InputError, LiveError):
            in_charge(layout.claim, plane, PROBE_S).command("declare", job=job, phases=[])
