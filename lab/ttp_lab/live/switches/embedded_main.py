"""The process that serves all embedded switches of a fabric, inside their namespace."""

import signal
import sys
from pathlib import Path

from ttp_lab.live.switches.plan import CPU_PORT, PRIORITY_QUEUES, QueueLimit, SwitchPlan
from ttp_lab.observe import serving
from ttp_switch.live.config import SwitchConfig
from ttp_switch.live.host import LiveSwitch, SwitchHost


class Service:
    def __init__(self, host: SwitchHost) -> None:
        self._host = host
        self._switches: dict[str, LiveSwitch] = {}

    def start(self, plans: list[SwitchPlan]) -> None:
        for plan in plans:
            config = SwitchConfig(
                interfaces=dict(plan.interfaces),
                address=plan.address,
                device_id=plan.device_id,
                cpu_port=CPU_PORT,
                priority_queues=PRIORITY_QUEUES,
                discipline=plan.discipline,
                seed=plan.device_id,
            )
            self._switches[plan.name] = self._host.add(config)
            for port, limit in plan.limits.items():
                self.limit(plan.name, port, limit)

    def stop(self, name: str) -> None:
        self._host.remove(self._switches.pop(name))

    def limit(self, name: str, port: int, limit: QueueLimit) -> None:
        self._switches[name].set_port(port, rate=limit.rate, depth=limit.depth_frames)
        self._switches[name].set_port(port, limit.control_rate, limit.control_frames, PRIORITY_QUEUES - 1)


if __name__ == "__main__":
    with SwitchHost() as switch_host:
        service = Service(switch_host)
        routes = serving.routes(commands=[service.start, service.stop, service.limit])
        with serving.in_thread(Path(sys.argv[1]), routes):
            signal.pause()
