// One run's pane, and the words around the panes.

const LISTED_CABLES = 5;

class Pane {
  constructor(app, run) {
    this.app = app;
    this.root = byId("pane").content.firstElementChild.cloneNode(true);
    byId("panes").append(this.root);
    this.map = new FabricMap(this.part(".fabric"), (cable) => app.pick(this.run, this.frame, cable));
    this.part(".in").onclick = () => this.map.move(2, 0);
    this.part(".out").onclick = () => this.map.move(0.5, 0);
    const seek = (place) => app.seek(place);
    this.marks = new Marks(this.part(".charts"), seek);
    this.charts = chartKinds(app.isLive).map((kind) => new Chart(this.part(".charts"), seek, kind));
    this.log = new Log(this.part(".log"), app);
    this.offerRuns();
    this.setRun(run);
  }

  part(selector) {
    return this.root.querySelector(selector);
  }

  offerRuns() {
    const { runs } = this.app;
    const choice = this.part(".choice");
    choice.hidden = runs.length <= 2;
    this.part("h2").hidden = !choice.hidden;
    setOptions(choice, runs.map((run, index) => [index, run.title]));
    choice.onchange = () => {
      const chosen = runs[choice.value];
      const alike = runs.find((run) => run !== chosen && run.isLike(chosen));
      const other = this.app.panes.find((pane) => pane !== this);
      this.setRun(chosen);
      if (alike && !other.run.isLike(chosen)) other.setRun(alike);
      this.app.redraw();
    };
  }

  setRun(run) {
    this.run = run;
    this.part(".choice").value = this.app.runs.indexOf(run);
    this.log.clear();
  }

  /** All that doesn't change with the cursor. */
  redraw() {
    const { run, app } = this;
    this.part("h2").textContent = run.title;
    const figure = ([name, value, group]) =>
      element("div", {}, element("dt", {}, name), element("dd", { style: group === undefined ? "" : `color: var(--group${group})` }, value));
    this.part(".figures").replaceChildren(...figuresOf(run).map(figure));
    for (const strip of [this.marks, ...this.charts]) strip.draw(run, app.axis, app.colours, app.shownRuns);
    this.log.update(run);
  }

  /** While only time passes, the picture stands until the next frame. */
  show(moment, onlyTimePassed) {
    const { run, app } = this;
    const frame = run.frameAt(moment);
    for (const strip of [this.marks, ...this.charts]) strip.point(app.place);
    if (onlyTimePassed && frame && frame === this.frame) return;
    this.frame = frame;
    const link = run.linkNamed(byId("link").value, frame);
    const drops = run.dropsUpTo(moment);
    this.map.draw({ run, frame, link, drops, cable: app.cable, colours: app.colours, colouring: byId("colouring").value });
    const lengthS = run.steps_s?.[moment.step];
    this.part(".idle").textContent = frame || app.isLive ? "" : lengthS ? `finished this step after ${timeText(lengthS)}` : "no such step in this run";
    for (const chart of this.charts) chart.read(frame);
    const jobs = run.blame?.filter((each) => each.step === moment.step) ?? [];
    const blamed = jobs.find((each) => each.job === run.links[link]?.job) ?? jobs[0];
    this.part(".verdict").textContent = blamed ? `Job ${blamed.job}, ${stepText(blamed.step)}. ${prose(blamed.verdict)}` : "";
    const [title, ...rows] = link === null ? cableTable(run, frame, drops) : hopTable(run, frame, link);
    this.part(".details h3").textContent = title;
    const row = (cells, index) => element("tr", {}, ...cells.map((cell) => element(index ? "td" : "th", {}, ...[cell].flat())));
    this.part("table").replaceChildren(...(rows.length > 1 ? rows.map(row) : []));
  }
}

function figuresOf(run) {
  if (!run.summary) return [];
  const scores = run.groups.length > 1 ? run.groups.map((label, group) => [label, group, run.scores[label]]) : [];
  return [
    ...scores.filter(([, , score]) => score).map(([label, group, score]) => [`${label}, each`, rateText(score.goodput_bps), group]),
    ["last step", timeText(run.summary.completion_s)],
    ["dropped", count(run.summary.dropped)],
    ["reordered", count(run.summary.reordered)],
    ["moves", count(run.summary.moves)],
    ...(run.summary.lanes_used ? [["lanes", count(run.summary.lanes_used)]] : []),
  ];
}

/** Tables are a title, a row of headings, then rows. */
function cableTable(run, frame, drops) {
  if (!frame) return [""];
  const queued = (way) => frame.queues.get(way) ?? 0;
  const ways = [...frame.load.keys()].filter((way) => frame.load[way] > 1 || queued(way) || drops.has(way));
  ways.sort((a, b) => queued(b) - queued(a) || frame.load[b] - frame.load[a]);
  const row = (way) => [run.directionName(way), `${frame.load[way]}%`, count(queued(way)), count(drops.get(way) ?? 0)];
  return [ways.length ? "Busiest cables" : "No cable is busy", ["cable", "load", "queue", "dropped"], ...ways.slice(0, LISTED_CABLES).map(row)];
}

function hopTable(run, frame, link) {
  const { name, job } = run.links[link];
  const hops = frame ? run.hopsOf(link, frame) : [];
  if (!hops.length) return [`${name} is not sending`];
  const totalS = sum(hops.map((hop) => hop.latencyS));
  const bar = (latencyS) => element("i", { className: "swatch", style: `width: ${(70 * latencyS) / (totalS || 1)}px` });
  const row = (hop) => [run.directionName(hop.direction), `${frame.load[hop.direction]}%`, count(hop.queueFrames), [bar(hop.latencyS), timeText(hop.latencyS)]];
  const pace = frame.linkLoad[link] ? `about ${rateText((frame.linkLoad[link] * run.host_rate_bps) / 100)}` : "idle";
  const lanes = run.lanesOf(link, frame);
  if (lanes.length) {
    const path = (hops) => hops.map((hop) => run.endsOf(hop.direction)[0]).join(" ");
    const rows = lanes.map(({ lane, hops }) => [lane, path(hops), count(most(hops.map((hop) => hop.queueFrames))), timeText(sum(hops.map((hop) => hop.latencyS)))]);
    return [`${name}, job ${job}: ${pace}, spread over lanes (${lanes.length} seen)`, ["lane", "path", "queue", "latency"], ...rows];
  }
  return [`${name}, job ${job}: ${pace}`, ["hop", "load", "queue", "latency"], ...hops.map(row), ["all", "", "", timeText(totalS)]];
}

/** The events in a list that is one stop for Tab. Choosing one goes to its time. */
class Log {
  constructor(root, app) {
    this.app = app;
    this.list = root.querySelector("ol");
    this.moves = root.querySelector(".moves");
    this.moves.onchange = () => app.redraw();
    this.list.onkeydown = (event) => {
      const { target } = event;
      const next = { ArrowDown: target.nextElementSibling, ArrowUp: target.previousElementSibling, Enter: target }[event.key];
      if (!next) return;
      event.preventDefault();
      next.click();
    };
  }

  clear() {
    this.items = new Map();
    this.list.replaceChildren();
  }

  /** Rows that stay are left in place, so that a live list keeps its focus. */
  update(run) {
    const wanted = new Set(run.events.filter((event) => this.moves.checked || event.kind !== "move"));
    for (const [event, item] of this.items) {
      if (wanted.has(event)) continue;
      item.remove();
      this.items.delete(event);
    }
    let next = this.list.firstElementChild;
    for (const event of this.app.isLive ? [...wanted].reverse() : wanted) {
      if (this.items.has(event)) next = this.items.get(event).nextElementSibling;
      else this.items.set(event, this.list.insertBefore(this.item(event, run), next));
    }
    if (!this.list.querySelector("[tabindex='0']")) this.list.firstElementChild?.setAttribute("tabindex", 0);
  }

  item(event, run) {
    const isPause = event.time_s > run.steps_s?.[event.step];
    const when = isPause ? `after ${stepText(event.step)}` : this.app.momentText({ step: event.step, timeS: event.time_s });
    const kind = element("span", { className: isTrouble(event) ? "drop" : "" }, `${markOf(event)} ${event.kind}`);
    const item = element("li", { tabIndex: -1 }, element("span", { className: "quiet" }, when), kind, element("span", {}, prose(event.text)));
    item.onclick = () => {
      this.list.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
      item.tabIndex = 0;
      item.focus();
      const link = run.links.find(({ name }) => prose(event.text).startsWith(name));
      if (link) byId("link").value = link.name;
      this.app.seek(clamp(this.app.axis.placeOf(event.step, event.time_s), 0, 1));
    };
    return item;
  }
}

/** The largest difference between two runs' last steps, in a sentence. */
function headlineOf(runs) {
  const failed = runs.find((run) => run.summary.error);
  if (failed) return [`${failed.title} failed: ${failed.summary.error}`];
  const [one, other] = runs;
  if (!other) return [`The last step took ${timeText(one.summary.completion_s)}, ${one.summary.over_ideal.toFixed(2)} times the ideal.`];
  const goodput = (run, label) => run.scores[label]?.goodput_bps;
  const labels = one.groups.length > 1 ? one.groups.filter((label) => goodput(one, label) && goodput(other, label)) : [];
  const apart = (label) => Math.abs(Math.log(goodput(other, label) / goodput(one, label)));
  const [label] = labels.toSorted((a, b) => apart(b) - apart(a));
  const order = other.summary.reordered ? ` It reordered ${count(other.summary.reordered)} frames.` : " No frame was reordered.";
  if (label === undefined) {
    const [before, after] = runs.map((run) => run.summary.completion_s);
    const change = after <= before ? `${(before / after).toFixed(1)}× as fast as` : `${(after / before).toFixed(1)}× as slow as`;
    return [`With ${other.title}, the last step was ${change} with ${one.title}.${order}`];
  }
  const name = element("span", { style: `color: var(--group${one.groups.indexOf(label)})` }, `${label} flows`);
  const ratio = (goodput(other, label) / goodput(one, label)).toFixed(1);
  return [`With ${other.title}, `, name, ` got ${ratio}× the goodput they got with ${one.title}.${order}`];
}

function legendOf(runs, colouring) {
  const [run] = runs;
  const hasLanes = runs.some((each) => each.frames.some((frame) => frame.lanes.some(Boolean)));
  const mixed = hasLanes && run.groups.length > 1 ? " grey is the lanes of several;" : "";
  const key = (mark, className, text) => element("span", {}, element("span", { className }, mark), ` ${text}`);
  const cables =
    colouring === "load"
      ? [element("span", {}, "idle", element("i", { className: "swatch ramp" }), "full")]
      : [...run.groups.map((label, group) => element("span", {}, swatch(group), label)), element("span", {}, `width is rate;${mixed} ● sends, ■ receives`)];
  const partial = run.all_links > run.links.length ? [`paths of ${count(run.links.length)} of ${count(run.all_links)} TTP links`] : [];
  return [
    ...cables,
    key("⬤", "ink", "frames queued"),
    key("×", "drop", run.steps_s ? "frames dropped in this step" : `frames dropped in the last ${LIVE_DROPS_S} s`),
    element("span", { className: "grow" }, ...partial),
    element("span", {}, "events: ▲ move  ◆ plan  ▼ threshold  ■ routing  × fault"),
  ];
}
