"""The controller's transport in virtual time. It carries P4Runtime messages and nothing else."""

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from weakref import WeakKeyDictionary

from ttp_controller.config import ConfigError
from ttp_controller.core import Controller
from ttp_controller.decisions import Decision
from ttp_controller.requests import PACKET_QUEUE, Read, Request, Send, Write
from ttp_controller.timing import NEVER
from ttp_lab.faults import Drain
from ttp_lab.sim.cost import COST_NS
from ttp_lab.sim.network import Network, Tapped
from ttp_lab.sim.timeline import Timeline
from ttp_p4runtime import p4r
from ttp_switch.p4runtime.device import Device
from ttp_switch.p4runtime.errors import P4RuntimeError
from ttp_switch.p4runtime.schema import Schema

# Of the controller's events at one time, answers come first, then each switch's packets, then its timer.
_ANSWER_RANK, _TICK_RANK = -1, NEVER
#: What was read, or why the request failed.
_Answer = list[p4r.Entity] | str
_Batch = Sequence[tuple[Request, Device | None]]


class ControlPlane:
    """One controller at a time, and its sessions with the switches of one plane.

    It takes messages in the order of their arrival, each with the time of that. What it asks for leaves once
    it has had the time for that message's work, and for all earlier work. A timer waits for earlier work too.
    """

    def __init__(
        self, network: Network, timeline: Timeline, schema: Schema, make_controller: Callable[[], Controller]
    ) -> None:
        self._network, self._timeline, self._schema = network, timeline, schema
        self._make_controller = make_controller
        #: Of the switches that run.
        self.devices: dict[str, Device] = {}
        #: The latest one, even if it was killed.
        self.controller = make_controller()
        self.is_alive = True
        self.writes = 0
        #: Why switches refused what the controller asked.
        self.refusals: list[str] = []
        #: While it is set, computing takes no time.
        self.is_free_of_cost = False
        #: The virtual time that all controllers have spent computing.
        self.computing_ps = 0
        #: When the controller will have done all that it has been given.
        self.free_ps = 0
        self._killed_ps = WeakKeyDictionary[Controller, int]()
        self._packets_done_ps = defaultdict[str, deque[int]](lambda: deque(maxlen=PACKET_QUEUE))
        self._tick_ps = NEVER
        #: The timer has gone off, and waits for the work that came before it.
        self._is_tick_late = False
        self._decisions: list[Decision] = []
        self._decisions_taken = 0
        self._switch_at = {network.end(name, 0): name for name in self.controller.view.switches}
        for end, name in self._switch_at.items():
            timeline.listen(end, self._on_cpu_frame)
            self.start_switch(name)

    def start_switch(self, name: str) -> None:
        network = self._network
        self.devices[name] = Device(network.switches[name], self._schema, clock=lambda: network.now_ps)
        self._tell(Controller.connected, name)

    def stop_switch(self, name: str) -> None:
        del self.devices[name]
        self._tell(Controller.disconnected, name)

    def kill(self) -> None:
        self.is_alive, self.free_ps, self._is_tick_late = False, 0, False
        self._packets_done_ps.clear()
        now_ps = self._killed_ps[self.controller] = self._network.now_ps
        self._decisions = [each for each in self._decisions if each.time_ns * 1000 <= now_ps]

    def start(self) -> None:
        """Start a controller that knows nothing."""
        self.controller = self._make_controller()
        self._killed_ps.pop(self.controller, None)
        self.is_alive, self._tick_ps, self._decisions_taken = True, NEVER, 0
        for name in self.devices:
            self._tell(Controller.connected, name)

    def drain(self, drain: Drain) -> str:
        """Why the command was not taken, if it wasn't."""
        if not self.is_alive:
            return "there is no controller"
        try:
            self.controller.drain(*drain, self._network.now_ps // 1000)
        except ConfigError as error:
            return str(error)
        self.dispatch(self._network.now_ps)
        return ""

    def take_decisions(self) -> list[Decision]:
        """Those that the controller has had the time to reach."""
        if self.is_alive:
            self.dispatch(self._network.now_ps)
        count = bisect_right(self._decisions, self._network.now_ps // 1000, key=lambda each: each.time_ns)
        taken, self._decisions = self._decisions[:count], self._decisions[count:]
        return taken

    def dispatch(self, now_ps: int) -> None:
        """Charge for what the controller has done, send what it has asked for, and set its timer."""
        controller, cost_ns = self.controller, 0.0
        for name, count in controller.work.items():
            cost_ns += COST_NS[name] * count
        controller.work.clear()
        self.computing_ps += (cost_ps := 0 if self.is_free_of_cost else round(1000 * cost_ns))
        done_ps = max(self.free_ps, now_ps) + cost_ps
        if cost_ps:
            self.free_ps = done_ps
        if controller.decisions.total > self._decisions_taken:
            made = controller.decisions.since(self._decisions_taken)
            self._decisions += [decision._replace(time_ns=done_ps // 1000) for decision in made]
            self._decisions_taken = controller.decisions.total
        if requests := controller.take_requests():
            # A session ends with its switch, so a request never reaches the one that took its place.
            batch = [(request, self.devices.get(request.switch)) for request in requests]
            self._timeline.at_fabric(
                done_ps + self._network.control_ps, self._deliver, controller, done_ps, batch
            )
        tick_ns = self.controller.next_tick_ns
        if (
            tick_ns != NEVER
            and not self._is_tick_late
            and (tick_ps := max(tick_ns * 1000, now_ps)) < self._tick_ps
        ):
            self._tick_ps = tick_ps
            self._timeline.at_controller(tick_ps, _TICK_RANK, self._on_tick, self.controller)

    def _hears(self, controller: Controller) -> bool:
        return self.is_alive and controller is self.controller

    def _on_tick(self, now_ps: int, controller: Controller) -> None:
        if self._hears(controller) and now_ps == self._tick_ps:
            if self.free_ps > now_ps and not self._is_tick_late:
                self._tick_ps, self._is_tick_late = self.free_ps, True
                self._timeline.at_controller(self.free_ps, _TICK_RANK, self._on_tick, controller)
                return
            self._tick_ps, self._is_tick_late = NEVER, False
            controller.tick(now_ps // 1000)
            self.dispatch(now_ps)

    def _tell(self, event: Callable[..., None], *arguments: object) -> None:
        """Have news from the switches' side reach the present controller."""
        time_ps = self._network.now_ps + self._network.control_ps
        self._timeline.at_controller(time_ps, _ANSWER_RANK, self._on_news, self.controller, event, arguments)

    def _on_news(
        self, now_ps: int, controller: Controller, event: Callable[..., None], arguments: tuple[object, ...]
    ) -> None:
        if self._hears(controller):
            event(controller, *arguments, now_ps // 1000)
            self.dispatch(now_ps)

    def _on_cpu_frame(self, frame: Tapped) -> None:
        name = self._switch_at[frame.end]
        if self.is_alive and name in self.devices:
            try:
                packet = self.devices[name].packet_in(frame.data)
            except P4RuntimeError as error:
                self.refusals.append(f"{name}: {error}")
                return
            self._timeline.at_controller(
                frame.arrival_ps, frame.end, self._on_packet, self.controller, name, packet
            )

    def _on_packet(self, now_ps: int, controller: Controller, switch: str, packet: p4r.PacketIn) -> None:
        """As over gRPC, only so many of a switch's packets can wait."""
        done_ps = self._packets_done_ps[switch]
        if self._hears(controller) and (len(done_ps) < PACKET_QUEUE or done_ps[0] <= now_ps):
            controller.packet_in(switch, packet, now_ps // 1000)
            self.dispatch(now_ps)
            done_ps.append(self.free_ps)

    def _deliver(self, controller: Controller, sent_ps: int, batch: _Batch) -> None:
        if sent_ps <= self._killed_ps.get(controller, NEVER):
            self._serve(controller, batch)

    def _serve(self, controller: Controller, batch: _Batch) -> None:
        answers: list[tuple[Write | Read, _Answer]] = []
        for request, device in batch:
            if device is None or device is not self.devices.get(request.switch):
                if not isinstance(request, Send):
                    answers.append((request, "the switch does not answer"))
            elif isinstance(request, Send):
                self._network.send_to_cpu_port(request.switch, device.packet_out(request.packet_out))
            else:
                answers.append((request, self._answer(device, request)))
        if answers:
            time_ps = self._network.now_ps + self._network.control_ps
            self._timeline.at_controller(time_ps, _ANSWER_RANK, self._on_answers, controller, answers)

    def _answer(self, device: Device, request: Write | Read) -> _Answer:
        try:
            if isinstance(request, Read):
                return device.read(request.entities)
            self.writes += len(request.updates)
            refusals = [error.message for error in device.write(request.updates)]
        except P4RuntimeError as error:
            refusals = [str(error)]
        self.refusals += [f"{request.switch}: {refusal}" for refusal in refusals]
        return refusals[0] if refusals else []

    def _on_answers(
        self, now_ps: int, controller: Controller, answers: Sequence[tuple[Write | Read, _Answer]]
    ) -> None:
        if not self._hears(controller):
            return
        for request, answer in answers:
            if isinstance(answer, str):
                controller.failed(request, answer, now_ps // 1000)
            else:
                controller.answered(request, answer, now_ps // 1000)
        self.dispatch(now_ps)
