// Tables about what is chosen: a TTP link's path, who is on a cable, and whom a fault hit.

function cableTitle({ graph, states }, cable) {
  const { name, rateBps } = graph.cables[cable];
  return `Cable ${name}, ${rateText(rateBps)}${states.has(cable) ? `, is ${states.get(cable)}` : ""}`;
}

/** What the figures of a frame cover. */
function spanText({ run, frame }) {
  if (!frame || run.isLive) return "";
  return `Queues are as at ${stepText(frame.step)}, ${timeText(frame.timeS)}, and loads of the ${timeText(frame.span_s)} before.`;
}

class Details {
  /** `choose(choice)` changes what is chosen. */
  constructor(root, choose) {
    Object.assign(this, { root, choose });
    [this.path, this.cables, this.links] = [new Table(root, "path"), new Table(root, "cables", 5), new Table(root, "links")];
  }

  show(snapshot, { link, cable, event }) {
    this.snapshot = snapshot;
    const focused = this.root.contains(document.activeElement) && document.activeElement;
    const isFault = event?.kind === "fault" && event.cables.length > 0;
    this.path.show(link && (snapshot.reportsOf(link)[0]?.lane ? this.lanesOf(link) : this.hopsOf(link)));
    this.cables.show(cable !== undefined ? this.waysOf(cable) : link || isFault ? undefined : this.busiest());
    this.links.show(isFault ? this.hitBy(event) : cable !== undefined ? this.linksOn(cable) : undefined);
    if (focused && !focused.checkVisibility()) this.root.focus();
  }

  cableColumn(name, directionOf) {
    const { graph } = this.snapshot;
    const choose = (row) => this.choose({ cable: graph.cables[directionOf(row) >> 1].name, event: "" });
    return column(name, (row) => graph.directionName(directionOf(row)), String, choose);
  }

  linkColumns() {
    const { groups } = this.snapshot.run;
    return [column("TTP link", ({ link }) => link.name, String, ({ link }) => this.choose({ link: link.name })), column("label", ({ link }) => groups[link.group])];
  }

  wayColumns() {
    const { snapshot } = this;
    return [
      this.cableColumn("cable", (way) => way),
      column("load", (way) => snapshot.loadOf(way), percentText),
      column("queue", (way) => snapshot.queueOf(way), count),
      ...(snapshot.frame?.paused.length ? [column("paused", (way) => snapshot.pausedOf(way), percentText)] : []),
      column("dropped", (way) => snapshot.drops.get(way) ?? 0, count),
    ];
  }

  busiest() {
    const { snapshot } = this;
    const rows = [...(snapshot.frame?.load.keys() ?? [])].filter((way) => snapshot.loadOf(way) > 1 || snapshot.queueOf(way) || snapshot.pausedOf(way));
    rows.sort((one, other) => snapshot.queueOf(other) - snapshot.queueOf(one) || snapshot.loadOf(other) - snapshot.loadOf(one));
    return { title: rows.length ? "Busiest cables" : "No cable is busy", note: rows.length ? spanText(snapshot) : "", columns: this.wayColumns(), rows };
  }

  waysOf(cable) {
    return { subject: cable, title: cableTitle(this.snapshot, cable), note: spanText(this.snapshot), columns: this.wayColumns(), rows: waysOf(cable) };
  }

  linksOn(cable) {
    const { snapshot } = this;
    const rows = snapshot.linksOn([cable]);
    const seenText = (_, { report, isSure }) => (report ? snapshot.ageText(report) : isSure ? "its host's cable" : "not here");
    return {
      subject: cable,
      ...this.headingOf(rows, "on it"),
      columns: [...this.linkColumns(), column("rate", ({ link }) => snapshot.rateOf(link), (_, { link }) => snapshot.paceText(link)), column("reported", ({ report }) => report && -snapshot.run.busyS(report), seenText)],
      rows,
    };
  }

  hitBy(event) {
    const { run } = this.snapshot;
    const rows = Snapshot.before(run, event).linksOn(event.cables);
    const isThere = (directions) => directions.some((direction) => event.cables.includes(direction >> 1));
    const evidence = ({ link, report, isSure }) => {
      if (!report) return isSure ? "its host's cable" : "not reported here";
      const move = run.events.find((each) => each.link === link.name && isBy(event, each) && isThere(each.cables.map((cable) => 2 * cable)));
      if (move) return `fled, as reported ${timeText(run.busyS(move) - run.busyS(event))} later`;
      const next = !report.lane && run.reports.firstAfter(link.name, event);
      if (next && isThere(next.directions)) return "reported here before and after";
      return `last reported here ${timeText(run.busyS(event) - run.busyS(report))} before`;
    };
    const { title, note } = this.headingOf(rows, "there");
    return { subject: event.id, title: `Fault: ${event.text}. ${title}`, note, columns: [...this.linkColumns(), column("evidence", evidence)], rows };
  }

  /** Sorts the sure rows to the front. */
  headingOf(rows, where) {
    rows.sort((one, other) => other.isSure - one.isSure);
    const sure = rows.filter((row) => row.isSure).length;
    const note = sure < rows.length ? `${count(rows.length - sure)} more take many paths, and this lies on a shortest one between their hosts.` : "";
    return { title: `${sure ? counted(sure, "TTP link") : "No TTP link"} seen ${where}`, note };
  }

  linkTitle(link) {
    const { snapshot } = this;
    const pace = snapshot.percentOf(link) === undefined ? "sending" : `delivering ${snapshot.paceText(link)}`;
    return `${link.name}, job ${link.job}: ${snapshot.sending.includes(link) ? pace : "not sending"}`;
  }

  hopsOf(link) {
    const { snapshot } = this;
    const [report] = snapshot.reportsOf(link);
    const rows = report?.hops ?? [];
    const totalS = sum(rows.map((hop) => hop.latencyS));
    const unknown = snapshot.graph.isInOneServer(link) ? "It stays inside a server." : "No report has told of its path yet.";
    return {
      subject: link.name,
      title: this.linkTitle(link),
      note: report ? `Its path, queues and latencies are as reported ${snapshot.ageText(report)}: ${timeText(totalS)} in switches.` : unknown,
      columns: [this.cableColumn("hop", (hop) => hop.direction), column("queue", (hop) => hop.queueFrames, count), column("latency", (hop) => hop.latencyS, timeText)],
      rows,
    };
  }

  lanesOf(link) {
    const { snapshot } = this;
    const rows = snapshot.reportsOf(link);
    return {
      subject: link.name,
      title: `${this.linkTitle(link)}, spread over lanes (${rows.length} seen)`,
      note: "Thin lines are the other shortest paths, which lanes that were not sampled may take.",
      columns: [
        column("lane", (report) => report.lane),
        column("path", (report) => switchesOn(snapshot.graph, report)),
        column("queue", (report) => most(report.hops.map((hop) => hop.queueFrames)), count),
        column("latency", (report) => sum(report.hops.map((hop) => hop.latencyS)), timeText),
        column("reported", (report) => -report.timeS, (_, report) => snapshot.ageText(report)),
      ],
      rows,
    };
  }
}

function switchesOn(graph, report) {
  return report.directions.map((direction) => graph.endsOf(direction)[0]).join(" ");
}
