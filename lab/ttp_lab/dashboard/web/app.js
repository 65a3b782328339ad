// The page as a whole: which runs are shown, and at what moment.

const SLIDER_STOPS = 400;
const PLAY_MS = 15000;
const FEW_LINKS = 64;

class App {
  cable = null;
  place = 0;

  constructor({ runs, live }) {
    this.isLive = this.isPlaying = Boolean(live);
    this.runs = live ? [new Run({})] : runs.map((run) => new Run(run));
    this.colours = readColours();
    const [first] = this.runs;
    const last = this.runs.findLast((run) => run.seed === first.seed && run !== first && run.isLike(first)) ?? this.runs[1];
    this.panes = [first, last].filter(Boolean).map((run) => new Pane(this, run));
    // A few flows of different kinds are best told apart by kind.
    if (last && first.groups.length > 1 && first.links.length <= FEW_LINKS) byId("colouring").value = "traffic";
    this.listen();
    if (live) this.live = new Live(this, live);
    else this.place = this.tellingPlace();
    this.redraw();
  }

  get shownRuns() {
    return this.panes.map((pane) => pane.run);
  }

  /** Halfway through the last step of the quickest run: all are under way, and routing has had its say. */
  tellingPlace() {
    const step = Math.min(...this.shownRuns.map((run) => run.steps_s.length)) - 1;
    const lengthS = Math.min(...this.shownRuns.map((run) => run.steps_s[step]));
    return step < 0 ? 0 : Axis.ofRuns(this.shownRuns).placeOf(step, lengthS / 2);
  }

  listen() {
    const recolour = () => {
      document.documentElement.style.colorScheme = byId("theme").value;
      this.colours = readColours();
      this.redraw();
    };
    byId("theme").onchange = matchMedia("(prefers-color-scheme: dark)").onchange = recolour;
    byId("colouring").onchange = () => this.redraw();
    byId("link").onchange = () => this.show();
    byId("slider").max = SLIDER_STOPS;
    byId("slider").oninput = () => this.seek(byId("slider").value / SLIDER_STOPS);
    byId("play").onclick = () => this.setPlaying(!this.isPlaying);
    document.addEventListener("keydown", (event) => event.key === "Escape" && this.pick(null, null, null));
    let width = 0;
    new ResizeObserver(([{ contentRect }]) => {
      if (width !== contentRect.width) this.redraw();
      width = contentRect.width;
    }).observe(byId("panes"));
  }

  redraw() {
    const runs = this.shownRuns;
    // A live view that is paused stays at its moment while the axis moves on.
    const held = this.isLive && !this.isPlaying ? this.axis.momentAt(this.place).timeS : runs[0].frames.at(-1)?.time_s;
    this.axis = this.isLive ? this.live.axis(runs[0]) : Axis.ofRuns(runs);
    if (this.isLive) this.place = clamp(this.axis.placeOf(0, (held ?? 0) - 1e-6), 0, 1);
    else byId("headline").replaceChildren(...headlineOf(runs));
    byId("about").textContent = [...new Set(runs.map((run) => run.about))].join(" | ");
    byId("legend").replaceChildren(...legendOf(runs, byId("colouring").value));
    const links = new Map(runs.flatMap((run) => run.links.map(({ name, group }) => [name, `${name}, ${run.groups[group]}`])));
    setOptions(byId("link"), [["", "none"], ...links]);
    this.panes.forEach((pane) => pane.redraw());
    this.show();
  }

  show(onlyTimePassed = false) {
    const moment = this.axis.momentAt(this.place);
    byId("slider").value = this.place * SLIDER_STOPS;
    byId("clock").textContent = byId("slider").ariaValueText = this.momentText(moment);
    byId("play").textContent = this.isPlaying ? "Pause" : this.isLive ? "Live" : "Play";
    this.panes.forEach((pane) => pane.show(moment, onlyTimePassed));
  }

  momentText({ step, timeS }) {
    return this.isLive ? `${timeS.toFixed(1)} s` : `${stepText(step)}, ${timeText(timeS)}`;
  }

  seek(place) {
    Object.assign(this, { place, isPlaying: false });
    this.show();
  }

  setPlaying(isPlaying) {
    this.isPlaying = isPlaying;
    if (this.isLive) return this.redraw();
    cancelAnimationFrame(this.animation);
    const startMs = performance.now() - (this.place < 1 ? this.place : 0) * PLAY_MS;
    const advance = () => {
      if (!this.isPlaying) return;
      this.place = Math.min(1, (performance.now() - startMs) / PLAY_MS);
      this.isPlaying = this.place < 1;
      this.show(true);
      this.animation = requestAnimationFrame(advance);
    };
    this.show();
    advance();
  }

  /** Clicking a cable again and again follows each TTP link on it in turn, and then none. */
  pick(run, frame, cable) {
    const names = cable === null || !frame ? [] : run.linksOn(cable, frame).map((link) => run.links[link].name);
    byId("link").value = names[names.indexOf(byId("link").value) + 1] ?? "";
    this.live?.chooseCable(cable);
    this.show();
  }
}

try {
  new App(await unpack(byId("data").textContent));
  document.body.dataset.ready = "yes";
} catch (error) {
  byId("headline").textContent = `This page can't be shown: ${error.message}`;
  throw error;
}
