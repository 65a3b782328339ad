// A run at one moment. The map, the tables and the sentences all ask this, so they agree.

/** Times that were computed in two ways may differ by this much. */
const ROUNDING_S = 1e-12;

class Snapshot {
  #reports = new Map();

  constructor(run, moment) {
    Object.assign(this, { run, moment, graph: run.graph });
    const covering = run.frames.find((frame) => isBy({ ...moment, timeS: moment.timeS - ROUNDING_S }, frame));
    const isInStep = run.isLive || moment.timeS <= run.steps_s[moment.step] + ROUNDING_S;
    /** The frame that covers the moment, or null outside the run's steps. */
    this.frame = (isInStep && covering) || null;
    this.#countDrops();
    this.#findStates(covering ?? run.frames.at(-1));
    /** The TTP links that have data to deliver. */
    this.sending = this.frame ? this.#findSending() : [];
  }

  /** The flow of a job with a timeline sums up messages with pauses between them, so only its rate can tell. */
  #findSending() {
    const { run, moment } = this;
    const flows = run.flowsByStep.get(moment.step) ?? [];
    const isRunning = (flow) => flow.startS <= moment.timeS && !(flow.endS < moment.timeS - ROUNDING_S);
    const running = new Set(flows.filter(isRunning).map((flow) => flow.link));
    const pausing = new Set(run.timelines?.map(({ job }) => job));
    const isSending = (link) => {
      const percent = this.percentOf(link);
      if (pausing.has(link.job)) return percent ?? running.has(link);
      return running.has(link) || (percent && !(flows.length >= run.all_flows));
    };
    return run.links.filter(isSending);
  }

  /** By direction, and by switch. A replay counts from its start, and a live frame has the last few seconds'. */
  #countDrops() {
    const { run, moment } = this;
    const over = run.isLive ? [this.frame] : run.frames.filter((frame) => isBy(frame, { ...moment, timeS: moment.timeS + ROUNDING_S }));
    for (const name of ["drops", "discards"]) {
      const totals = (this[name] = new Map());
      for (const frame of over) for (const [place, frames] of frame?.[name] ?? []) totals.set(place, (totals.get(place) ?? 0) + frames);
    }
  }

  /** A word for each cable that is not in full service. Some runs know that only frame by frame. */
  #findStates(frame) {
    const changes = this.run.changes?.filter(([step, timeS]) => isBy({ step, timeS }, this.moment));
    const words = changes ? Object.assign({}, ...changes.map((change) => change[2])) : (frame?.states ?? {});
    this.states = new Map(Object.entries(words).flatMap(([cable, word]) => (word ? [[Number(cable), word]] : [])));
  }

  get routing() {
    return this.frame?.routing ?? this.run.routing;
  }

  isDead(cable) {
    return ["cut", "down"].includes(this.states.get(cable));
  }

  /** In percent. A cable that was cut within the frame carries nothing now. */
  loadOf(direction) {
    return this.isDead(direction >> 1) ? 0 : (this.frame?.load[direction] ?? 0);
  }

  queueOf(direction) {
    return this.frame?.queues.get(direction) ?? 0;
  }

  pausedOf(direction) {
    return this.frame?.paused[direction] ?? 0;
  }

  /** Of a host cable's rate. Undefined for a TTP link whose rate was not recorded. */
  percentOf(link) {
    return this.frame ? this.frame.linkLoad[link.number] : 0;
  }

  rateOf(link) {
    return (this.percentOf(link) * this.run.host_rate_bps) / 100;
  }

  /** Rates are recorded in whole percents, and any trickle as 1. */
  paceText(link) {
    return this.percentOf(link) === 1 ? `under ${rateText(2 * this.rateOf(link))}` : rateText(this.rateOf(link));
  }

  /** Live, a TTP link has a row for each group that it has been in. */
  linkNamed(name) {
    const rows = this.run.linksNamed.get(name) ?? [];
    return rows.find((link) => this.percentOf(link)) ?? rows.at(-1);
  }

  reportsOf({ name }) {
    if (!this.#reports.has(name)) this.#reports.set(name, this.run.reports.at(name, this.moment, this.run.isLive));
    return this.#reports.get(name);
  }

  ageText(report) {
    if (report.step < this.moment.step) return `in ${stepText(report.step)}`;
    return report.timeS < this.moment.timeS ? `${timeText(this.moment.timeS - report.timeS)} ago` : "now";
  }

  /** It takes many paths at once. */
  isSpread(link) {
    return this.routing === "spray" || Boolean(this.reportsOf(link)[0]?.lane);
  }

  /** With the sender's own cable, which no report tells of. */
  pathOf(link, report) {
    const { directions } = report;
    const first = this.graph.ports.get(link.src)?.find((port) => port.peer === this.graph.endsOf(directions[0])[0]);
    return first ? [first.direction, ...directions] : directions;
  }

  /** All that it is known to cross. Without a report that is its hosts' cables, if they have only one each. */
  directionsOf(link) {
    const reports = this.reportsOf(link);
    if (this.graph.isInOneServer(link)) return [];
    if (reports.length) return unique(reports.flatMap((report) => this.pathOf(link, report)));
    const own = [link.src, link.dst].map((host) => this.graph.ports.get(host) ?? []);
    return own.flatMap((ports, way) => (ports.length === 1 ? [ports[0].direction ^ way] : []));
  }

  /** The sending TTP links on any of these cables: `isSure` unless only its unsampled lanes may be there. */
  linksOn(cables) {
    const wanted = new Set(cables);
    const isThere = (directions) => directions.some((direction) => wanted.has(direction >> 1));
    const isOnShortestPath = this.#shortestPathTest(cables);
    return this.sending.flatMap((link) => {
      const reports = this.reportsOf(link);
      const report = reports.findLast((each) => isThere(this.pathOf(link, each)));
      if (report || isThere(this.directionsOf(link))) return [{ link, report, isSure: true }];
      return reports.length && this.isSpread(link) && isOnShortestPath(link, reports[0].hops.length + 1) ? [{ link, isSure: false }] : [];
    });
  }

  /** The cables of all shortest paths between its hosts, except dead ones. */
  cablesOpenTo({ src, dst }) {
    const [near, far] = [src, dst].map((host) => this.graph.distancesFrom([host]));
    const isOnPath = ([from, to]) => near.get(from) + 1 + far.get(to) === near.get(dst) && ![from, to].some((name) => this.graph.hostSet.has(name));
    return [...this.graph.cables.keys()].filter((cable) => !this.isDead(cable) && waysOf(cable).some((way) => isOnPath(this.graph.endsOf(way))));
  }

  /** Gives a function that says whether a path of some length between a TTP link's hosts can cross one of the cables. */
  #shortestPathTest(cables) {
    const { graph } = this;
    const inner = cables.filter((cable) => graph.joinsSwitches(2 * cable) && !this.isDead(cable));
    const distances = new Map(unique(inner.flatMap((cable) => graph.endsOf(2 * cable))).map((name) => [name, graph.distancesFrom([name])]));
    const ways = inner.flatMap(waysOf).map((direction) => graph.endsOf(direction).map((name) => distances.get(name)));
    return ({ src, dst }, length) => ways.some(([near, far]) => near.get(src) + 1 + far.get(dst) === length);
  }

  /** Just before an event, which for a live run is the frame before the one that shows it. */
  static before(run, event) {
    const earlier = run.isLive && run.frames.findLast((frame) => frame.timeS < event.timeS);
    return new Snapshot(run, { step: event.step, timeS: earlier ? earlier.timeS : event.timeS - ROUNDING_S });
  }
}
