// One run's pane: its figures, map, charts and tables.

class Pane {
  constructor(app, run) {
    this.app = app;
    this.root = byId("pane").content.firstElementChild.cloneNode(true);
    byId("panes").append(this.root);
    const choose = (choice, moment) => app.choose(choice, moment);
    const seek = (place) => app.seekPlace(place);
    this.map = new FabricMap(this.part(".fabric"), choose);
    this.part(".in").onclick = () => this.map.move(2);
    this.part(".out").onclick = () => this.map.move(0.5);
    this.part(".shared button").onclick = () => choose({ cable: this.run.graph.cables[this.shared >> 1].name, link: "", event: "" });
    const charts = this.part(".charts");
    this.strips = [new Marks(charts, seek), new RankTimeline(charts, seek), ...chartKinds(run.isLive).map((kind) => new Chart(charts, seek, kind))];
    this.details = new Details(this.part(".details"), choose);
    this.flows = new FlowTable(this.part(".listing"), (link, moment) => {
      choose({ link: link.name, cable: "", event: "" }, moment);
      this.part(".map").scrollIntoView({ block: "nearest" });
    });
    this.log = new Log(this.part(".log"), (event) => this.chooseEvent(event));
    this.part(".choice").onchange = () => app.showRun(this, app.runs[this.part(".choice").value]);
    this.run = run;
  }

  part(selector) {
    return this.root.querySelector(selector);
  }

  /** As the address names it. */
  nameOf(event) {
    return `${this.app.panes.indexOf(this)}.${event.id}`;
  }

  chooseEvent(event) {
    const cable = event.cables.length === 1 ? this.run.graph.cables[event.cables[0]].name : "";
    this.app.choose({ event: this.nameOf(event), link: event.link ?? "", cable }, { step: event.step, timeS: event.timeS });
  }

  /** All that doesn't change with the cursor. */
  redraw() {
    const { run, app } = this;
    const hasChoice = app.runs.length > 2;
    this.part(".choice").hidden = !hasChoice;
    this.part("h2").hidden = hasChoice;
    setOptions(this.part(".choice"), app.runs.map(({ title }, index) => [index, title]), app.runs.indexOf(run));
    const figure = ([name, value, group]) =>
      element("div", {}, element("dt", { className: "short", title: name }, name), element("dd", { style: group === undefined ? "" : `color: var(--group${group})` }, value));
    this.part(".figures").replaceChildren(...figuresOf(run).map(figure));
    this.part(".when").hidden = run.isLive;
    for (const strip of this.strips) strip.draw(run, app.axis, app.colours, app.shownRuns);
    this.log.update(run);
  }

  /** All that does. */
  show() {
    const { run, app } = this;
    const snapshot = (this.snapshot = new Snapshot(run, app.moment));
    const link = snapshot.linkNamed(app.choice.link);
    const cable = run.graph.cableNamed.get(app.choice.cable);
    const event = run.events.find((each) => this.nameOf(each) === app.choice.event);
    const cables = cable !== undefined ? [cable] : (event?.cables ?? []);
    setText(this.part("h2"), run.title ?? snapshot.routing ?? "");
    setText(this.part(".idle"), idleText(snapshot));
    this.showSharing(snapshot);
    this.map.draw(snapshot, { link, cables, shared: link ? undefined : this.shared, unfolded: app.choice.unfolded, colours: app.colours, colouring: app.colouring });
    for (const strip of this.strips) strip.point(app.place, snapshot);
    const jobs = run.blame?.filter((each) => each.step === app.moment.step) ?? [];
    const blamed = jobs.find((each) => each.job === link?.job) ?? jobs[0];
    setText(this.part(".verdict"), blamed ? `Job ${blamed.job}, all of ${stepText(blamed.step)}. ${prose(blamed.verdict)}` : "");
    this.details.show(snapshot, { link, cable, event });
    this.flows.show(snapshot);
  }

  showSharing(snapshot) {
    const sentence = this.part(".shared");
    sentence.hidden = !this.run.groups.includes(BYSTANDERS);
    const { direction, words = [] } = sentence.hidden ? {} : sharingOf(snapshot);
    const [before, button, after] = sentence.children;
    this.shared = direction;
    button.hidden = direction === undefined;
    setText(before, words[0] ?? "");
    setText(button, button.hidden ? "" : snapshot.graph.directionName(direction));
    setText(after, words[1] ?? "");
  }
}
