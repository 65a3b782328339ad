"""A job, and the environment that `torchrun` would give its ranks."""

import contextlib
import importlib.util
import json
import os
import re
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ttp_input import table
from ttp_input.errors import InputError
from ttp_lab.errors import LiveError
from ttp_lab.live.system.children import python_command
from ttp_lab.observe.outlets import LOOPBACK
from ttp_lab.runner.launch import ranks
from ttp_lab.scenario.prepare import usual_topology
from ttp_topologies.described import expand_names
from ttp_topologies.graph import Topology, host_name
from ttpoe import variables

#: Beyond the time in which a link gives up.
_REPORTING_S = 5.0


@dataclass(frozen=True)
class Job:
    command: Sequence[str]
    is_module: bool
    ranks: int
    name: str
    #: As the user gave them, in the order of their ranks. None for the first ones.
    hosts: str | None = None
    #: Where its ranks write their traces.
    record: Path | None = None

    def __post_init__(self) -> None:
        table.name(self.name)
        if not self.is_module and not Path(self.command[0]).is_file():
            raise InputError("there is no such script", Path(self.command[0]))
        if importlib.util.find_spec("torch") is None:
            raise LiveError("launch needs PyTorch: run `pip install '.[torch]'` in ttpfabric's folder")

    @property
    def usual_topology(self) -> str:
        named = expand_names(self.hosts) if self.hosts else ()
        numbers = [int(name[1:]) for name in named if re.fullmatch(r"h\d{1,4}", name, re.ASCII)]
        return usual_topology(max(self.ranks, max(numbers, default=0) + 1))

    def hosts_in(self, topology: Topology) -> list[str]:
        if self.hosts is None:
            if self.ranks > topology.host_count:
                raise InputError(f"{topology.name} has {topology.host_count} hosts, for {self.ranks} ranks")
            return list(topology.hosts[: self.ranks])
        hosts = [host_name(topology.host(name)) for name in expand_names(self.hosts)]
        if not len(hosts) == len(set(hosts)) == self.ranks:
            raise InputError(f"--hosts must name {self.ranks} different hosts, one for each rank")
        return hosts

    def run(
        self,
        common: Mapping[str, str],
        own: Sequence[Mapping[str, str]],
        host_pids: Sequence[int],
        give_up_s: float,
        hosts_file: str = "",
    ) -> int:
        """Gives the exit status. `common` is the environment of all ranks, and `own` adds to each one's."""
        usual = {"OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"}
        of_job = {
            "WORLD_SIZE": str(self.ranks),
            "ROLE_WORLD_SIZE": str(self.ranks),
            "ROLE_NAME": "default",
            "TORCHELASTIC_RUN_ID": self.name,
            "TORCHELASTIC_RESTART_COUNT": "0",
            "TORCHELASTIC_MAX_RESTARTS": "0",
            variables.JOB: self.name,
            **({variables.RECORD: str(self.record.absolute())} if self.record else {}),
        }
        environments = [{"RANK": str(rank), "ROLE_RANK": str(rank), **each} for rank, each in enumerate(own)]
        grace_s = give_up_s + _REPORTING_S
        plan = ranks.Plan([*self.command], self.is_module, environments, [*host_pids], grace_s, hosts_file)
        return _follow(plan, {**usual, **common, **of_job})


def run_here(job: Job) -> int:
    """All ranks on this machine, joined by its loopback interface."""
    common = {
        **os.environ,
        **places(hosts=1, ranks_on_each=job.ranks, master=LOOPBACK, port=free_port()),
        "GLOO_SOCKET_IFNAME": "lo",
        variables.INTERFACES: "",
        variables.CONTROLLER: "",
    }
    own = [{"LOCAL_RANK": str(rank), "GROUP_RANK": "0"} for rank in range(job.ranks)]
    return job.run(common, own, [], variables.GIVE_UP_S)


def places(hosts: int, ranks_on_each: int, master: str, port: int) -> dict[str, str]:
    counts = {"GROUP_WORLD_SIZE": str(hosts), "LOCAL_WORLD_SIZE": str(ranks_on_each)}
    return counts | {"MASTER_ADDR": master, "MASTER_PORT": str(port)}


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


def _follow(plan: ranks.Plan, environment: Mapping[str, str]) -> int:
    theirs, ours = os.pipe()
    # In a session of their own, the ranks hear of Ctrl-C once, from us.
    process = subprocess.Popen(
        python_command(ranks.__name__, theirs), env=environment, pass_fds=[theirs], start_new_session=True
    )
    os.close(theirs)
    try:
        with contextlib.suppress(BrokenPipeError), os.fdopen(ours, "wb") as pipe:
            pipe.write(json.dumps(plan).encode() + b"\n")
            pipe.flush()
            try:
                process.wait()
            except KeyboardInterrupt:
                pipe.write(bytes([signal.SIGINT]))
                raise
    finally:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(2 * ranks.ENDING_S)
        process.kill()  # it can only have been loading PyTorch still
    return int(process.wait() != 0)
