"""The controller: events in, requests out. It does no I/O and reads no clock.

A transport reports what happens, calls `tick` when `next_tick_ns` comes, and after every call carries
out what `take_requests` gives. Events are decoded into the view. `_decide` then turns the view into a plan,
the two into desired entries, and their difference from what is installed into writes.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from ttp_controller.config import ConfigError, Options, SwitchSpec
from ttp_controller.discovery.service import Discovery
from ttp_controller.pipeline import Pipeline
from ttp_controller.placement import Demand, Fabric, Route, place
from ttp_controller.requests import Outbox, Read, Request, Write
from ttp_controller.routing.forwarding import Forwarding
from ttp_controller.routing.jobs import Transfer
from ttp_controller.routing.plan import Plan
from ttp_controller.routing.planner import Planner
from ttp_controller.routing.policy import Policy
from ttp_controller.tables import metadata
from ttp_controller.tables.desired import Scope, desired_tables
from ttp_controller.tables.entries import HostEntries, meter_tables
from ttp_controller.tables.own import OwnEntries, OwnTables
from ttp_controller.tables.reconcile import Reconciler
from ttp_controller.takeover import Takeover
from ttp_controller.telemetry.reports import LinkKey, Report, decode_report
from ttp_controller.telemetry.traffic import Link
from ttp_controller.timing import HEARTBEAT_NS, MEMORY_NS, MS, NEVER, SECOND
from ttp_controller.view.network import Changes, View
from ttp_p4 import Program
from ttp_p4runtime import p4r

GATHER_NS = 1 * MS
"""Events come in bunches. Waiting this long for the rest turns a bunch into one decision."""
START_NS = 1 * SECOND
"""The longest that the first writes wait for switches that have not connected."""
MOST_JOB_BYTES = 1 << 20
"""Of metadata at one leaf. gRPC takes messages of 4 MB."""


def own_tables(program: Program, policy: Policy) -> OwnTables:
    if not policy.has_entries:
        return OwnTables()
    from ttp_controller.tables.policy_tables import PolicyTables  # only these need all of finsy

    return PolicyTables(program, policy)


class Controller:
    def __init__(
        self, switches: Sequence[SwitchSpec], program: Program, options: Options | None = None
    ) -> None:
        self.program = program
        self._pipeline = Pipeline(program)
        view = self.view = View(switches, options or Options(), self._pipeline)
        self.decisions, self.online = view.decisions, view.online
        self.work: defaultdict[str, int] = defaultdict(int)
        """How much it has done of each kind of thing. A simulator turns that into time, and clears it."""
        self.on_report: Callable[[Report, bytes, int], None] | None = None
        """Told of each report, with its bytes and the time, before the view is."""
        self.outlives_policy = False
        """Whether the error of a policy file is only logged. Otherwise it is raised."""
        self._policy = Policy(view.options.routing)
        self._outbox = Outbox(self._pipeline, view.online, self.work)
        self.discovery = Discovery(view, self._outbox)
        self._doubts = self.discovery.doubts
        self.planner = Planner(view, self._place, self._doubts.check, self.work)
        self._forwarding = Forwarding(view, self.work)
        self._own_tables = own_tables(program, self._policy)
        """The policy that it starts with goes on filling them when the operator chooses another routing."""
        self.reconciler = Reconciler(self._pipeline, self._own_tables)
        self._takeover = Takeover(view, self.discovery.hosts, self.planner, self._forwarding)

        self._host_entries = HostEntries({}, {})
        self._own_entries: dict[str, OwnEntries] = {}
        self._own_error = ""
        self._job_metadata: dict[str, bytes] = {}
        # What the last decision saw of the planner, its jobs and the doubts.
        self._plan_revision = self._jobs_revision = self._doubt_answers = 0
        self._unwritten: set[str] = set()
        """Switches that have been read, and not yet brought into line."""
        self._rereads: dict[str, int] = {}
        self._pauses_ns: dict[str, int] = {}
        """How long each switch that is still to be repaired was last left alone."""
        self._read_backs: dict[str, Read] = {}
        self._busy: set[str] = set()
        self._started = self._waits_for_all = False
        self._start_by_ns = self._decide_ns = self._poll_ns = self._forget_ns = NEVER
        self._plan_from_ns = 0

    @property
    def ready(self) -> bool:
        """Every connected switch has been explored, and holds all that the controller wants it to."""
        pending = self._decide_ns != NEVER or self._unwritten or self.reconciler.under_way.total()
        return self._started and not (pending or self.planner.withheld) and self._explored(self.online)

    @property
    def next_tick_ns(self) -> int:
        own_ns = min(
            self._start_by_ns, self._decide_ns, self._poll_ns, self._forget_ns, *self._rereads.values()
        )
        return min(own_ns, self.discovery.due_ns, self.view.traffic.due_ns)

    @property
    def placements(self) -> Mapping[LinkKey, Route]:
        """Those in force. The planner keeps its own while another routing is chosen."""
        return self.planner.placements if self.view.options.adaptive else {}

    def take_requests(self) -> list[Request]:
        return self._outbox.take()

    def connected(self, switch: str, now_ns: int) -> None:
        """The switch runs the program, and takes this controller's writes."""
        self.online.add(switch)
        if not self._started and len(self.online) == 1:
            self._waits_for_all = True
            self._start_by_ns, self._forget_ns = now_ns + START_NS, now_ns + MEMORY_NS
        elif self._started:
            self.decisions.add(now_ns, "switch", f"{switch} is being read", "it has connected")
        self._read_back(switch)

    def disconnected(self, switch: str, now_ns: int) -> None:
        if switch in self.online:
            self.online.remove(switch)
            self._forget(switch)
            self._rereads.pop(switch, None)
            self._pauses_ns.pop(switch, None)
            self.decisions.add(now_ns, "switch", f"{switch} is left as it is", "its connection has ended")
            if not self.online:  # it may come back after another controller, and so starts like a new one
                self._started, self._start_by_ns = False, NEVER
                self._takeover.start_over()
            elif self.view.options.adaptive:
                ends = [(switch, number) for number in self.view.switches[switch].ports]
                self._doubts.begin(ends, now_ns)
                if self.planner.placements:
                    self._doubts.check(ends)
                    self._doubts.ask(now_ns)

    def answered(self, request: Write | Read, entities: Sequence[p4r.Entity], now_ns: int) -> None:
        switch, reconciler = request.switch, self.reconciler
        if isinstance(request, Write):
            reconciler.finished(switch)
        elif switch in self.online:
            self.work["entities_read"] += len(entities)
            request.then(entities, now_ns)
            self._decide_on_news(now_ns)
        if (
            switch in reconciler.installed
            and switch not in self._unwritten
            and not reconciler.under_way[switch]
        ):
            self._pauses_ns.pop(switch, None)

    def failed(self, request: Write | Read, why: str, now_ns: int) -> None:
        """Part of a batch may have been applied, so the switch is read again and then repaired."""
        switch = request.switch
        if switch in self.online and switch not in self._rereads:
            self._forget(switch)
            pause_ns = max(2 * self._pauses_ns.get(switch, 0), self.view.timing.check_ns // 4)
            self._pauses_ns[switch] = min(pause_ns, HEARTBEAT_NS)
            self._rereads[switch] = now_ns + self._pauses_ns[switch]
            self.decisions.add(now_ns, "switch", f"{switch} will be read again", why)

    def packet_in(self, switch: str, packet: p4r.PacketIn, now_ns: int) -> None:
        view = self.view
        punted = self._pipeline.punted(packet)
        end = (switch, punted.port)
        self.work["reports" if punted.reason == "REPORT" else "packets"] += 1
        if punted.reason == "REPORT":
            self._report(punted.frame, now_ns)
        elif punted.reason == "LLDP":
            if sender := self.discovery.hear(end, punted.frame, punted.frames_received, now_ns):
                self._saw_traffic((switch, sender), now_ns)
        elif (port := view.cabling.ports.get(end)) and not port.trusted:
            self.discovery.hosts.seen(end, punted.frame, now_ns)
        self._decide_on_news(now_ns)

    def declare(self, job: str, phases: Iterable[Iterable[tuple[int, int, int, int]]], now_ns: int) -> None:
        """Place a job's traffic before it starts: (source MAC, destination MAC, VC, bytes) for each phase.

        A later declaration of the same job replaces it, and one with no phases withdraws it.
        """
        declared = [[Transfer(*map(int, transfer)) for transfer in phase] for phase in phases]
        for transfer in (transfer for phase in declared for transfer in phase):
            if not (0 <= transfer.vc < 256 and transfer.size_bytes > 0 and transfer.src != transfer.dst):
                raise ConfigError(
                    f"job {job}: a transfer needs two hosts, a VC and a size, unlike {transfer}"
                )
        self._takeover.note_command([job])
        self.planner.declare(job, [phase for phase in declared if phase], now_ns)
        self._decide_soon(now_ns)

    def set_routing(self, routing: str, now_ns: int) -> None:
        view = self.view
        options = dataclasses.replace(view.options, routing=routing)
        self._policy, view.options = Policy(routing), options
        self.decisions.add(now_ns, "routing", f"routing is {routing}", "the operator chose it")
        self._decide_soon(now_ns)

    def drain(self, switch: str, port: int | None, drained: bool, now_ns: int) -> None:
        """Move traffic off one cable, or off all of a switch's, or let it come back."""
        ports = [
            p for end, p in self.view.cabling.ports.items() if end[0] == switch and port in (None, end[1])
        ]
        name = switch if port is None else f"{switch}:{port}"
        if not any(p.far_end for p in ports):
            raise ConfigError(f"{name} has no cable to a switch")
        self.view.cabling.drain(ports, drained)
        self._takeover.note_command(each.end for each in ports)
        what = f"{name} is {'drained' if drained else 'in service'}"
        self.decisions.add(now_ns, "cable", what, "the operator asked for it")
        self._decide_soon(now_ns)

    def poll(self, switches: Iterable[str]) -> None:
        """Read these switches' counters now."""
        for switch in switches:
            cells = self.view.counters.cells(self.view.switches[switch].ports)
            self._outbox.read_counters(switch, cells, partial(self.view.counters.note, switch))

    def tick(self, now_ns: int) -> None:
        view = self.view
        self.work["ticks"] += 1
        for switch in [switch for switch, due_ns in self._rereads.items() if due_ns <= now_ns]:
            del self._rereads[switch]
            self._read_back(switch)
        # A plan is wanted before the next step, so a round of LLDP or of counters waits for the next call.
        if self._started and min(self._decide_ns, view.traffic.due_ns) <= now_ns:
            written = self.reconciler.updates_written
            self._decide(now_ns)
            if self.reconciler.updates_written != written:
                return
        self.discovery.tick(now_ns)
        if self._poll_ns <= now_ns:
            self.poll(sorted(self._busy))
            self._busy, self._poll_ns = set(), NEVER
        if self._forget_ns <= now_ns:
            self.planner.forget_silent()
            self._forget_ns = now_ns + MEMORY_NS
        if self._start_by_ns <= now_ns:
            self._waits_for_all, self._start_by_ns = False, NEVER
        # Cables that are only late to be found would lose their paths.
        awaited = view.switches if self._waits_for_all else self.reconciler.installed
        if not self._started and awaited and self._explored(awaited):
            self._started, self._start_by_ns = True, NEVER
            self._decide_soon(now_ns)
        self._decide(now_ns)

    def _explored(self, switches: Iterable[str]) -> bool:
        ports, specs = self.view.cabling.ports, self.view.switches
        return all(
            switch in self.reconciler.installed
            and all(
                ports[switch, n].settled or self.view.hosts.occupy((switch, n)) for n in specs[switch].ports
            )
            for switch in switches
        )

    def _forget(self, switch: str) -> None:
        """Nothing is written to it until it has been read anew. A reading under way may be out of date."""
        if switch in self.reconciler.installed:
            self._takeover.leave(switch, self.reconciler.installed[switch])
        self.reconciler.forget(switch)
        self._unwritten.discard(switch)
        self._read_backs.pop(switch, None)

    def _read_back(self, switch: str) -> None:
        def take(entities: Sequence[p4r.Entity], now_ns: int) -> None:
            if self._read_backs.get(switch) is not read:
                return
            del self._read_backs[switch]
            installed = self._pipeline.decode_all(entities)
            self._takeover.read(switch, installed)
            if not self._started:
                self._takeover.read_plan(switch, installed, now_ns)
                if installed["placements"]:  # hear from all the TTP links before judging them
                    self._plan_from_ns = now_ns + self.view.traffic.silence_ns
            self.reconciler.installed[switch] = {**installed, **self._own_tables.decode(entities)}
            self._unwritten.add(switch)
            trusted = {
                port for (port,), (role, _) in installed["ingress_ports"].items() if role == "switch_port"
            }
            self.discovery.cables.start(switch, trusted, now_ns)
            self._decide_soon(now_ns)

        self._forget(switch)
        # A tenant with no limit may have one left from an earlier controller.
        tenants = [(number,) for number in range(1, len(self.view.options.tenants) + 1)]
        meters = {**meter_tables(self.view, switch), "tenant_rate": tenants}
        read = self._read_backs[switch] = Read(
            switch, self._pipeline.read_all(meters) + self._own_tables.reads(), take
        )
        self._outbox.add(read)

    def _report(self, frame: bytes, now_ns: int) -> None:
        report = decode_report(frame)
        if report is None:
            return
        if self.on_report:
            self.on_report(report, frame, now_ns)
        view, discovery = self.view, self.discovery
        discovery.follow_failovers(report, now_ns)
        switches = [view.name_of[hop.node] for hop in report.hops if hop.node in view.name_of]
        discovery.cables.watch(switches, now_ns)
        discovery.health.observe(report, now_ns)
        if view.observe(report, now_ns) and not report.lane:
            self._decide_soon(now_ns)
        self._saw_traffic(switches, now_ns)

    def _saw_traffic(self, switches: Iterable[str], now_ns: int) -> None:
        self._busy.update(switches)
        if self._poll_ns == NEVER:
            self._poll_ns = now_ns + min(5 * self.view.timing.check_ns, HEARTBEAT_NS // 2)

    def _decide_on_news(self, now_ns: int) -> None:
        if self.view.has_changes or self._doubts.answers != self._doubt_answers:
            self._decide_soon(now_ns)

    def _decide_soon(self, now_ns: int) -> None:
        self._decide_ns = min(self._decide_ns, now_ns + GATHER_NS)

    def _decide(self, now_ns: int) -> None:
        view = self.view
        sample_ns = view.traffic.sample_ns
        traffic_due = view.traffic.due_ns <= now_ns
        self.work["links_checked"] += (len(view.traffic.active) + len(view.traffic.spread)) * traffic_due
        step = view.traffic.tick(now_ns) if traffic_due else []
        if view.has_changes or self.planner.revision != self._plan_revision:
            self._decide_soon(now_ns)
        asked = self._decide_ns <= now_ns
        if asked:
            self._decide_ns = NEVER
        if not self._started or not (asked or traffic_due):
            return

        changes = view.take_changes()
        paths_change = changes.cables or view.hosts.leaves != self._forwarding.path_lists.keys()
        if paths_change:
            self._survey(now_ns)
        plan = self._plan(changes, step, now_ns)
        rerouted = self.planner.revision != self._plan_revision or view.traffic.sample_ns != sample_ns
        leaves = {leaf for _, leaf in changes.hosts}
        if changes.hosts:
            self._host_entries = self._host_entries.after(view, changes.hosts)
        scope = Scope(self._unwritten, paths_change, leaves, paths_change or rerouted, changes.thresholds)
        self._write(plan, scope, now_ns)
        self._unwritten, self._plan_revision = set(), self.planner.revision
        for end, frame in self.discovery.hosts.take_held():
            self._outbox.send(end, frame, as_received=True)

    def _survey(self, now_ns: int) -> None:
        self._forwarding.survey()
        self.discovery.cables.guard(self._forwarding.vital_ports(), now_ns)

    def _plan(self, changes: Changes, step: Sequence[Link], now_ns: int) -> Plan:
        planner, forwarding = self.planner, self._forwarding
        planner.follow(changes, now_ns)
        if self.view.options.adaptive and now_ns >= self._plan_from_ns:
            if step:
                planner.consider_step(step, now_ns)
            else:
                planner.consider_active(now_ns)
        if self._doubts.answers != self._doubt_answers:
            self._doubt_answers = self._doubts.answers
            planner.place_withheld()
        self._doubts.ask(now_ns)
        forwarding.number_paths()
        return Plan(
            self.placements,
            forwarding.path_lists,
            forwarding.flooded,
            forwarding.first_path_numbers,
            forwarding.recablings,
            forwarding.fastest_bps,
        )

    def _place(self, fabric: Fabric, demands: Sequence[Demand], now_ns: int) -> Sequence[Route | None]:
        try:
            return self._policy.place(fabric, demands)
        except ConfigError as error:
            if not self.outlives_policy:
                raise
            self.decisions.add(now_ns, "routing", "the built-in policy makes this plan", str(error))
            return place(fabric, demands)

    def _write(self, plan: Plan, scope: Scope, now_ns: int) -> None:
        if self._jobs_revision != self.planner.jobs.revision:
            self._save_jobs(now_ns)
        if asks_policy := scope.paths or scope.leaves:
            self._ask_policy(now_ns)
        writes: list[Write] = []
        worked_out: dict[int, Mapping[Any, Any]] = {}
        for switch, ours in desired_tables(
            self.view, plan, self._host_entries, self._job_metadata, self.reconciler.installed, scope
        ):
            own = self._own_entries.get(switch, {}) if asks_policy or switch in scope.fresh else {}
            tables: dict[str, Mapping[Any, Any]] = {**ours, **own}
            if not tables:
                continue
            self.work["tables"] += len(tables)
            worked_out.update({id(each): each for name, each in tables.items() if name != "hosts"})
            writes += self.reconciler.writes(switch, tables)
        self._outbox.write(writes)
        self.work["entries"] += sum(map(len, worked_out.values()))
        # Switches that get the same batch cost no more than one.
        self.work["updates"] += sum({id(write.updates): len(write.updates) for write in writes}.values())

    def _ask_policy(self, now_ns: int) -> None:
        try:
            self._own_entries, self._own_error = self._own_tables.desired(self.view), ""
        except ConfigError as error:
            if not self.outlives_policy:
                raise
            if self._own_error != str(error):
                self._own_error = str(error)
                self.decisions.add(now_ns, "routing", "the policy's tables stay as they are", str(error))

    def _save_jobs(self, now_ns: int) -> None:
        self._jobs_revision = self.planner.jobs.revision
        self._job_metadata = metadata.of_jobs(self.view, self.planner.jobs)
        for leaf in [leaf for leaf, saved in self._job_metadata.items() if len(saved) > MOST_JOB_BYTES]:
            del self._job_metadata[leaf]
            what = f"{leaf} keeps no jobs for the next controller"
            self.decisions.add(now_ns, "switch", what, "they declared too many transfers there")
