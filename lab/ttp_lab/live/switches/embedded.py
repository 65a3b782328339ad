"""The `embedded` target: one process of ours in the place of all of BMv2's."""

from collections.abc import Sequence
from functools import partial

from ttp_lab.live.switches.plan import QueueLimit, SwitchPlan
from ttp_lab.live.system.children import Child, python_command
from ttp_lab.live.system.namespace import Namespace
from ttp_lab.live.system.state import Claim
from ttp_lab.observe.client import Client


class EmbeddedSwitches:
    def __init__(self, claim: Claim, namespace: Namespace) -> None:
        socket = claim.folder / "embedded.sock"
        command = namespace.command(python_command("ttp_lab.live.switches.embedded_main", socket))
        self._child = Child(claim, "embedded", command)
        self._command = Client(socket).command

    def start(self, plans: Sequence[SwitchPlan]) -> None:
        self._child.once_started(partial(self._command, "start", plans=[]))
        self._command("start", plans=list(plans))

    def stop(self, plan: SwitchPlan) -> None:
        self._command("stop", name=plan.name)

    def limit(self, plan: SwitchPlan, port: int, limit: QueueLimit) -> None:
        self._command("limit", name=plan.name, port=port, limit=limit)

    def children(self) -> list[Child]:
        return [self._child]

    def close(self) -> None:
        self._child.kill()
