// A job's timeline: a row for each rank, with its compute above its communication, and the critical path.

const RANKS_HEIGHT = 256;
const COMPUTE = "compute";

class RankTimeline extends Strip {
  constructor(parent, seek) {
    super(parent, "chart ranks", seek);
    this.choice = element("select", { ariaLabel: "Job" });
    this.choice.onchange = () => {
      this.draw(this.run, this.axis, this.colours);
      this.point(this.place, this.snapshot);
    };
    [this.title, this.now, this.figures] = [element("h3"), element("p", { className: "now" }), element("p", { className: "iteration" })];
    const keys = [["quiet", COMPUTE], ["load1", "communication"], ["group0", "critical path"]].map(([colour, text]) => element("span", {}, swatch(colour), text));
    this.root.prepend(element("div", { className: "bar" }, this.title, this.choice, element("span", { className: "grow" }), ...keys));
    this.root.append(this.now, this.figures);
  }

  draw(run, axis, colours) {
    const { timelines = [] } = run;
    this.root.hidden = !timelines.length;
    if (this.root.hidden) return;
    this.choice.hidden = timelines.length === 1;
    setOptions(this.choice, timelines.map(({ job }) => [job, job]));
    const { job, ranks, all_ranks } = (this.timeline = timelines[this.choice.selectedIndex]);
    setText(this.title, `Job ${job}: ${ranks.length < all_ranks ? `${ranks.length} of ` : ""}${counted(all_ranks, "rank")}`);
    this.rowHeight = clamp(Math.floor(RANKS_HEIGHT / ranks.length), 2, 16);
    this.canvas.style.height = `${this.rowHeight * ranks.length}px`;
    Object.assign(this, { colours, spans: this.spansOf(this.timeline) });
    const context = this.begin(run, axis);
    this.paintNames(context);
    const height = this.rowHeight > 4 ? (this.rowHeight - 2) / 2 : this.rowHeight / 2;
    for (const { step, row, activity, isCritical, startS, endS } of this.spans) {
      const [left, isCompute] = [this.xOf(step, startS), activity === COMPUTE];
      context.fillStyle = isCritical ? colours.groups[0] : isCompute ? colours.quiet : colours.load(0.5);
      context.fillRect(left, row * this.rowHeight + (isCompute ? 0 : height), this.xOf(step, endS) - left, height);
    }
  }

  /** The critical ones come last, and so lie on top. */
  spansOf({ ranks, activities, spans, span_times_s }) {
    const rowOf = new Map(ranks.map(([rank], row) => [rank, row]));
    const timesS = rowsOf(span_times_s);
    const spanOf = ([step, rank, activity, isCritical], n) => ({ step, row: rowOf.get(rank), activity: activities[activity], isCritical, startS: timesS[n][0], endS: timesS[n][1] });
    return rowsOf(spans).map(spanOf).sort((one, other) => one.isCritical - other.isCritical);
  }

  paintNames(context) {
    Object.assign(context, { fillStyle: this.colours.quiet, textAlign: "right" });
    const every = Math.ceil(16 / this.rowHeight);
    this.timeline.ranks.forEach(([rank], row) => row % every || context.fillText(`rank ${rank}`, GUTTER - 6, row * this.rowHeight + 6));
  }

  spansAt({ step, timeS }) {
    return this.spans.filter((span) => span.step === step && span.startS <= timeS && timeS <= span.endS);
  }

  rankText(row) {
    const [rank, host] = this.timeline.ranks[row];
    return `rank ${rank} (${host})`;
  }

  describe({ offsetX, offsetY }) {
    const row = clamp(Math.floor(offsetY / this.rowHeight), 0, this.timeline.ranks.length - 1);
    const spans = this.spansAt(this.axis.momentAt(clamp((offsetX - GUTTER) / this.span, 0, 1))).filter((span) => span.row === row);
    return [this.rankText(row), ...spans.map((span) => `${span.activity}${span.isCritical ? ", on the critical path" : ""}`)].join("\n");
  }

  point(place, snapshot) {
    if (this.root.hidden) return;
    Object.assign(this, { place, snapshot });
    super.point(place);
    const spans = this.spansAt(snapshot.moment);
    const doing = [...Map.groupBy(spans, (span) => span.activity)].map(([activity, own]) => `${activity} on ${counted(unique(own.map((span) => span.row)).length, "rank")}`);
    const critical = spans.filter((span) => span.isCritical).map((span) => `${span.activity} on ${this.rankText(span.row)}`);
    setText(this.now, `Now: ${doing.join(", ") || "nothing recorded"}.${critical.length ? ` On the critical path: ${critical.slice(0, 2).join(", ")}.` : ""}`);
    const iteration = this.timeline.iterations.findLast(({ step, start_s }) => isBy({ step, timeS: start_s - ROUNDING_S }, snapshot.moment));
    setText(this.figures, iteration ? iterationText(iteration) : "");
  }
}

function iterationText({ number, time_s, compute_s, exposed_communication_s, critical_path }) {
  if (time_s === null) return `Iteration ${number + 1} did not end.`;
  const [longest] = critical_path?.collectives ?? [];
  const path = longest ? ` Of the critical path, ${unique([longest.label, longest.kind]).join(" ")} took most: ${timeText(longest.time_s)}.` : "";
  return `Iteration ${number + 1} took ${timeText(time_s)}: ${timeText(compute_s)} of compute, and ${timeText(exposed_communication_s)} of exposed communication.${path}`;
}
