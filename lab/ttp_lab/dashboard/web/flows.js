// The table of a step's flows. A run that has none recorded, as a live one, lists the TTP links that are sending.

const LISTED_FLOWS = 10;

class FlowTable {
  /** `follow(link, moment)` is called with the TTP link of a row, and a moment at which its path is known. */
  constructor(root, follow) {
    this.follow = follow;
    this.table = new Table(root, "flows", LISTED_FLOWS);
    this.filter = element("input", { type: "search", placeholder: "host, label or job", ariaLabel: "Find flows", oninput: () => this.fill() });
    this.table.part(".pages").before(this.filter);
  }

  show(snapshot) {
    const { run, moment } = snapshot;
    const isAsBefore = run.flows.length && run === this.snapshot?.run && moment.step === this.snapshot.moment.step;
    this.snapshot = snapshot;
    if (!isAsBefore) this.fill();
  }

  fill() {
    const content = this.snapshot.run.flows.length ? this.flows() : this.links();
    const wanted = this.filter.value.trim().toLowerCase();
    const matches = ({ link, label }) => (/^h\d+$/.test(wanted) ? [link.src, link.dst].includes(wanted) : `${link.name} ${label} ${link.job}`.toLowerCase().includes(wanted));
    this.table.show({ ...content, rows: wanted ? content.rows.filter(matches) : content.rows });
  }

  flows() {
    const { run, moment } = this.snapshot;
    const rows = run.flowsByStep.get(moment.step) ?? [];
    const endText = (endS, flow) => (Number.isFinite(endS) ? timeText(endS) : Number.isFinite(flow.startS) ? "unfinished" : "–");
    const partial = rows.length ? `These are the ${count(rows.length)} of ${count(run.all_flows)} that ended last.` : "None of this step is recorded.";
    return {
      subject: moment.step,
      title: `Flows of ${stepText(moment.step)}`,
      note: rows.length < run.all_flows ? partial : "",
      columns: [
        column("flow", (flow) => flow.link.name, String, (flow) => this.followFlow(flow)),
        column("label", (flow) => flow.label),
        column("size", (flow) => flow.sizeBytes, sizeText),
        column("start", (flow) => flow.startS, timeText),
        column("end", (flow) => flow.endS, endText),
        column("slowdown", (flow) => flow.slowdown, ratioText),
      ],
      rows,
    };
  }

  /** The cursor stays if the flow is running there and has been reported. Otherwise it goes to the flow's end. */
  followFlow({ link, step, startS, endS }) {
    const { run, moment } = this.snapshot;
    const isKnown = this.snapshot.reportsOf(link).some((report) => report.step === step && report.timeS >= startS);
    const lastS = endS < run.steps_s[step] ? endS : run.steps_s[step];
    this.follow(link, isKnown && moment.timeS <= lastS ? undefined : { step, timeS: lastS });
  }

  links() {
    const { snapshot } = this;
    const pathText = ({ link }) => {
      const reports = snapshot.reportsOf(link);
      return reports[0]?.lane ? `${counted(reports.length, "lane")} seen` : reports.length ? switchesOn(snapshot.graph, reports[0]) : "–";
    };
    return {
      title: snapshot.sending.length ? "TTP links that are sending" : "No TTP link is sending",
      columns: [
        column("TTP link", ({ link }) => link.name, String, ({ link }) => this.follow(link)),
        column("job", ({ link }) => link.job),
        column("rate", ({ link }) => snapshot.rateOf(link), (_, { link }) => snapshot.paceText(link)),
        column("path", pathText),
      ],
      rows: snapshot.sending.map((link) => ({ link, label: snapshot.run.groups[link.group] })),
    };
  }
}
