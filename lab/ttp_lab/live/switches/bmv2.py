"""The `bmv2` target: one simple_switch_grpc for each switch.

Queue rates and depths can be set only over Thrift, which listens on every address without authentication.
So the switches run in a namespace that has no way out, and we step inside to call them.
"""

import contextlib
import socket
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.Thrift import TMessageType, TType
from thrift.transport.TTransport import TFileObjectTransport

from ttp_lab.errors import LiveError
from ttp_lab.live.switches.plan import CPU_PORT, PRIORITY_QUEUES, QueueLimit, SwitchPlan
from ttp_lab.live.system.children import Child
from ttp_lab.live.system.namespace import Namespace
from ttp_lab.live.system.needs import BMV2_PROGRAM
from ttp_lab.live.system.state import Claim

FIRST_THRIFT_PORT = 9090
THRIFT_TIMEOUT_S = 30.0


class Bmv2Switches:
    def __init__(self, claim: Claim, namespace: Namespace) -> None:
        self._claim = claim
        self._namespace = namespace
        self._running: dict[str, Child] = {}

    def start(self, plans: Sequence[SwitchPlan]) -> None:
        for plan in plans:
            self._running[plan.name] = Child(self._claim, plan.name, self._namespace.command(_command(plan)))
        for plan in plans:
            self._running[plan.name].once_started(partial(self._set_limits, plan, plan.limits))

    def stop(self, plan: SwitchPlan) -> None:
        self._running.pop(plan.name).kill()

    def limit(self, plan: SwitchPlan, port: int, limit: QueueLimit) -> None:
        self._set_limits(plan, {port: limit})

    def children(self) -> list[Child]:
        return list(self._running.values())

    def close(self) -> None:
        while self._running:
            self._running.popitem()[1].kill()

    def _set_limits(self, plan: SwitchPlan, limits: Mapping[int, QueueLimit]) -> None:
        with self._thrift(plan) as protocol:
            for port, limit in limits.items():
                control = [port, PRIORITY_QUEUES - 1]
                _call(protocol, "set_egress_queue_depth", [port, limit.depth_frames])
                _call(protocol, "set_egress_priority_queue_depth", [*control, limit.control_frames])
                _call(protocol, "set_egress_queue_rate", [port], limit.rate)
                _call(protocol, "set_egress_priority_queue_rate", control, limit.control_rate or limit.rate)

    @contextlib.contextmanager
    def _thrift(self, plan: SwitchPlan) -> Iterator[TBinaryProtocol]:
        try:
            with self._namespace.entered():
                connection = socket.create_connection(("127.0.0.1", _thrift_port(plan)), THRIFT_TIMEOUT_S)
            with connection, connection.makefile("rwb") as stream:
                yield TBinaryProtocol(TFileObjectTransport(stream))
        except (EOFError, OSError) as cause:
            raise LiveError(f"{plan.name} does not answer over Thrift: {cause}") from cause


def _command(plan: SwitchPlan) -> list[str]:
    return [
        BMV2_PROGRAM,
        "--no-p4",
        *(f"--interface={port}@{interface}" for port, interface in plan.interfaces.items()),
        f"--device-id={plan.device_id}",
        f"--thrift-port={_thrift_port(plan)}",
        "--log-console",
        "--log-level=warn",
        "--",
        *("--grpc-server-addr", plan.address),
        *("--cpu-port", str(CPU_PORT)),
        *("--priority-queues", str(PRIORITY_QUEUES)),
    ]


def _thrift_port(plan: SwitchPlan) -> int:
    return FIRST_THRIFT_PORT + plan.device_id


def _call(protocol: TBinaryProtocol, method: str, arguments: Sequence[int], rate: int | None = None) -> None:
    """One call of simple_switch.thrift, spelt out: BMv2's generated client is often not installed."""
    protocol.writeMessageBegin(f"simple_switch:{method}", TMessageType.CALL, 0)
    for field, argument in enumerate(arguments, 1):
        protocol.writeFieldBegin("argument", TType.I32, field)
        protocol.writeI32(argument)
    if rate is not None:
        protocol.writeFieldBegin("rate", TType.I64, len(arguments) + 1)
        protocol.writeI64(rate)
    protocol.writeFieldStop()
    protocol.trans.flush()
    _, answer, _ = protocol.readMessageBegin()
    protocol.skip(TType.STRUCT)
    if answer != TMessageType.REPLY:
        raise LiveError(f"{BMV2_PROGRAM} refused {method}")
