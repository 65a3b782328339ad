// The page as a whole: which runs are shown, at what moment, and what is chosen in them.

const SLIDER_STOPS = 400;
const PLAY_MS = 15000;
const FEW_LINKS = 64;
const MOST_OFFERED_LINKS = 1024;
/** All by name, so that a choice means the same in both panes, after a restart, and in an address. */
const NOTHING_CHOSEN = { link: "", cable: "", event: "", unfolded: "" };

class App {
  choice = { ...NOTHING_CHOSEN };
  moment = { step: 0, timeS: 0 };

  constructor({ runs, live, comparison, all_runs }) {
    this.isPlaying = Boolean(live);
    this.runs = live ? [new Run()] : runs.map((run) => new Run(run));
    this.comparison = comparison;
    this.colours = readColours();
    const [first, second] = this.runs;
    const alike = !comparison && this.runs.findLast((run) => run.seed === first.seed && run !== first && run.isLike(first));
    this.panes = [first, alike || second].filter(Boolean).map((run) => new Pane(this, run));
    // A few flows of different kinds are best told apart by kind.
    this.usualColouring = second && first.groups.length > 1 && first.links.length <= FEW_LINKS ? "traffic" : "load";
    this.usualRuns = this.runNumbers;
    this.showRanking(all_runs);
    this.listen();
    if (live) this.live = new Live(this, live);
    this.readAddress();
  }

  get shownRuns() {
    return this.panes.map((pane) => pane.run);
  }

  get runNumbers() {
    return this.shownRuns.map((run) => this.runs.indexOf(run)).join("-");
  }

  get place() {
    return clamp(this.axis.placeOf(this.moment), 0, 1);
  }

  get colouring() {
    return byId("colouring").value;
  }

  listen() {
    const recolour = () => {
      document.documentElement.style.colorScheme = byId("theme").value;
      this.colours = readColours();
      this.redraw();
    };
    byId("theme").onchange = matchMedia("(prefers-color-scheme: dark)").onchange = recolour;
    byId("colouring").onchange = () => {
      this.redraw();
      this.writeAddress();
    };
    for (const name of ["link", "cable", "unfolded"]) byId(name).onchange = () => this.choose({ [name]: byId(name).value, event: "" });
    byId("slider").max = SLIDER_STOPS;
    byId("slider").oninput = () => this.seekPlace(byId("slider").value / SLIDER_STOPS);
    byId("play").onclick = () => this.setPlaying(!this.isPlaying);
    document.addEventListener("keydown", (event) => event.key === "Escape" && this.choose(NOTHING_CHOSEN));
    addEventListener("hashchange", () => this.readAddress());
    let width = byId("panes").clientWidth;
    new ResizeObserver(() => {
      if (width !== byId("panes").clientWidth) requestAnimationFrame(() => this.redraw());
      width = byId("panes").clientWidth;
    }).observe(byId("panes"));
  }

  /** What it does not name, or names wrongly, is as when the page opens. */
  readAddress() {
    if (this.live) Address.takeToken();
    const { step, time_s, runs = this.usualRuns, colouring, session, ...rest } = Address.read();
    this.choice = Object.fromEntries(Object.keys(NOTHING_CHOSEN).map((name) => [name, rest[name] ?? ""]));
    byId("colouring").value = ["load", "traffic"].includes(colouring) ? colouring : this.usualColouring;
    this.panes.forEach((pane, n) => (pane.run = this.runs[Number(runs.split("-")[n])] ?? pane.run));
    const moment = { step: Number(step) - 1, timeS: Number(time_s) };
    const isKnown = moment.timeS >= 0 && moment.step in Axis.ofRuns(this.shownRuns).lengthsS && session === this.live?.shown.session;
    if (this.live && session !== this.live.shown.session) this.choice.event = "";
    this.isPlaying = Boolean(this.live) && !isKnown;
    this.moment = isKnown ? moment : this.tellingMoment();
    this.redraw();
  }

  writeAddress() {
    const { live, moment, colouring, runNumbers } = this;
    const time = this.isPlaying ? {} : { step: moment.step + 1, time_s: moment.timeS, session: live?.shown.session ?? "" };
    const [runs, colours] = [runNumbers === this.usualRuns ? "" : runNumbers, colouring === this.usualColouring ? "" : colouring];
    Address.write({ runs, ...time, ...this.choice, colouring: colours });
  }

  /** Halfway through the last step of the quickest run: all are under way, and routing has had its say. */
  tellingMoment() {
    const step = Math.max(0, Math.min(...this.shownRuns.map((run) => run.steps_s?.length ?? 0)) - 1);
    return { step, timeS: Math.min(...this.shownRuns.map((run) => run.steps_s?.[step] ?? 0)) / 2 };
  }

  showRanking(allRuns) {
    const note = allRuns > this.runs.length ? `This page holds ${this.runs.length} of the ${count(allRuns)} runs. Each has a replay in its own folder.` : "";
    setText(byId("omitted"), note);
    if (!this.comparison) return;
    const { headers, rows, verdicts } = this.comparison;
    setText(byId("headline"), someOf(verdicts.map(prose), " ", "ranking"));
    const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, prose(cell))));
    byId("ranking").append(line("th", headers), ...rows.map((cells) => line("td", cells)));
  }

  /** The other pane follows to a run that this one can be compared with. */
  showRun(pane, run) {
    const other = this.panes.find((each) => each !== pane);
    pane.run = run;
    if (!other.run.isLike(run)) other.run = this.runs.find((each) => each !== run && each.isLike(run)) ?? other.run;
    this.choice.event = "";
    this.moment = this.tellingMomentIfOutside();
    this.redraw();
    this.writeAddress();
  }

  tellingMomentIfOutside() {
    return this.moment.timeS <= Axis.ofRuns(this.shownRuns).lengthsS[this.moment.step] ? this.moment : this.tellingMoment();
  }

  /** All that doesn't change with the cursor, and then all that does. */
  redraw() {
    const runs = this.shownRuns;
    this.axis = Axis.ofRuns(runs);
    if (!this.live) byId(this.comparison ? "pair" : "headline").replaceChildren(...differenceOf(runs));
    else if (this.isPlaying) this.moment = { step: 0, timeS: runs[0].frames.at(-1)?.timeS ?? 0 };
    const offered = (names) => [["", "none"], ...unique(names).sort(byName).map((name) => [name, name])];
    const folds = unique(this.panes.flatMap((pane) => pane.map.planOf(pane.run.graph).folds.map((fold) => fold.name)));
    this.offers = {
      link: [["", "none"], ...new Map(runs.flatMap((run) => run.links.slice(0, MOST_OFFERED_LINKS).map(({ name, group }) => [name, `${name}, ${run.groups[group]}`])))],
      cable: offered(runs.flatMap((run) => run.graph.cables.map((cable) => cable.name))),
      unfolded: [["", "none"], ...[...folds, EVERY_FOLD].map((name) => [name, name])],
    };
    byId("folds").hidden = !folds.length;
    byId("legend").replaceChildren(...legendOf(runs, this.colouring, folds.length > 0));
    this.showChoice();
    this.panes.forEach((pane) => pane.redraw());
    this.show();
  }

  /** A TTP link can be chosen though the list has no room for it. */
  showChoice() {
    const { link } = this.choice;
    const isExtra = this.shownRuns.some((run) => run.linksNamed.has(link)) && !this.offers.link.some(([name]) => name === link);
    for (const [name, options] of Object.entries(this.offers)) setOptions(byId(name), name === "link" && isExtra ? [...options, [link, link]] : options, this.choice[name]);
  }

  show() {
    const { moment, live } = this;
    byId("slider").value = this.place * SLIDER_STOPS;
    setText(byId("clock"), (byId("slider").ariaValueText = momentText(this.panes[0].run, moment, this.axis.lengthsS[moment.step])));
    setText(byId("play"), this.isPlaying ? "Pause" : live ? "Live" : "Play");
    this.panes.forEach((pane) => pane.show());
    const snapshots = this.panes.map((pane) => pane.snapshot);
    setText(byId("about"), unique(snapshots.map(aboutOf)).join(" | "));
    if (live) setText(byId("headline"), live.isSilent && this.isPlaying ? `${NO_ANSWER} This is the last that it showed.` : situationOf(snapshots[0]));
  }

  /** Going to a moment also pauses. */
  choose(choice, moment = undefined) {
    Object.assign(this.choice, choice);
    if (moment) Object.assign(this, { moment, isPlaying: false });
    if (Object.keys(choice).length) this.showChoice();
    this.show();
    this.writeAddress();
  }

  /** A live page has nothing after its newest frame. */
  seekPlace(place) {
    const { step, timeS } = this.axis.momentAt(place);
    this.choose({}, { step, timeS: this.live ? Math.min(timeS, this.runs[0].frames.at(-1)?.timeS ?? 0) : timeS });
  }

  setPlaying(isPlaying) {
    this.isPlaying = isPlaying;
    this.writeAddress();
    if (this.live) return this.redraw();
    cancelAnimationFrame(this.animation);
    const startMs = performance.now() - (this.place < 1 ? this.place : 0) * PLAY_MS;
    const advance = () => {
      if (!this.isPlaying) return;
      const place = Math.min(1, (performance.now() - startMs) / PLAY_MS);
      if (place === 1) return this.seekPlace(1);
      this.moment = this.axis.momentAt(place);
      this.show();
      this.animation = requestAnimationFrame(advance);
    };
    this.show();
    advance();
  }
}

try {
  new App(await unpack(byId("data").textContent));
  document.body.dataset.ready = "yes";
} catch (error) {
  byId("headline").textContent = `This page can't be shown: ${error.message}`;
  throw error;
}
