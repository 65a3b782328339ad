// Figures over time, and the marks of what happened.

const GUTTER = 64;
const MARK_REACH = 5;

/** `values(frame)` gives one number for each line. A live fabric knows only what telemetry tells. */
function chartKinds(isLive) {
  return [
    { title: isLive ? "Throughput" : "Goodput", text: rateText, byGroup: true, values: (frame) => frame.goodput_bps },
    { title: "Deepest queue", text: framesText, values: (frame) => [frame.deepest] },
    { title: isLive ? "p99 time in switches" : "p99 round trip", text: timeText, byGroup: true, values: (frame) => frame.p99_s },
  ];
}

function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value || 1));
  return power * [1, 1.5, 2, 3, 4, 5, 6, 8, 10].find((factor) => factor * power >= value);
}

/** A canvas along the time axis, with the cursor over it. `seek(place)` is called when it is clicked. */
class Strip {
  constructor(parent, className, seek) {
    this.canvas = element("canvas");
    this.cursor = element("div", { className: "cursor" });
    this.root = element("div", { className }, element("div", { className: "plot" }, this.canvas, this.cursor));
    parent.append(this.root);
    this.canvas.onclick = (event) => seek(clamp((event.offsetX - GUTTER) / this.span, 0, 1));
    this.canvas.onpointermove = (event) => (event.buttons ? this.canvas.onclick(event) : showTip(event, this.describe(event)));
    this.canvas.onpointerleave = (event) => showTip(event, null);
  }

  begin(run, axis) {
    Object.assign(this, { run, axis, span: this.canvas.clientWidth - GUTTER - 6 });
    return freshContext(this.canvas);
  }

  xOf(step, timeS) {
    return GUTTER + this.span * this.axis.placeOf({ step, timeS });
  }

  describe({ offsetX: x }) {
    const near = this.run.events.filter((event) => Math.abs(this.xOf(event.step, event.time_s) - x) <= MARK_REACH);
    const lines = near.toSorted((a, b) => (a.kind === "move") - (b.kind === "move")).slice(0, 4);
    const more = near.length > lines.length ? [`and ${near.length - lines.length} more`] : [];
    return [...lines.map((event) => `${markOf(event)} ${event.text}`), ...more].join("\n");
  }

  point(place) {
    this.cursor.style.left = `${GUTTER + this.span * place}px`;
  }
}

class Marks extends Strip {
  constructor(parent, seek) {
    super(parent, "chart marks", seek);
  }

  draw(run, axis, colours) {
    const context = this.begin(run, axis);
    Object.assign(context, { fillStyle: colours.quiet, textAlign: "left" });
    this.ticks().forEach(([x, text]) => context.fillText(text, x + 2, 7));
    context.fillText("events", 0, 22);
    context.textAlign = "center";
    const drawn = new Set();
    for (const event of run.events.toSorted((a, b) => (b.kind === "move") - (a.kind === "move"))) {
      const x = Math.round(this.xOf(event.step, event.time_s));
      const isMove = event.kind === "move";
      if (x < GUTTER || drawn.has(`${x >> 1} ${event.kind}`)) continue;
      drawn.add(`${x >> 1} ${event.kind}`);
      context.font = `bold ${isMove ? 8 : 16}px system-ui, sans-serif`;
      context.fillStyle = isTrouble(event) ? colours.drop : isMove ? colours.quiet : colours.ink;
      context.fillText(markOf(event), x, 22);
    }
  }

  ticks() {
    const { axis, run } = this;
    if (axis.lengthsS.length > 1) {
      const every = Math.ceil((120 * axis.lengthsS.length) / this.span);
      const steps = [...run.steps_s.keys()].filter((step) => step % every === 0);
      return steps.map((step) => [this.xOf(step, 0), `${stepText(step)}: ${timeText(run.steps_s[step])}`]);
    }
    const everyS = roundUp(axis.totalS / 6);
    const timesS = Array.from({ length: 7 }, (_, n) => (Math.ceil(axis.fromS / everyS) + n) * everyS);
    const text = (timeS) => (run.steps_s ? timeText(timeS) : `${count(timeS)} s`);
    return timesS.filter((timeS) => timeS < axis.fromS + 0.93 * axis.totalS).map((timeS) => [this.xOf(0, timeS), text(timeS)]);
  }
}

class Chart extends Strip {
  constructor(parent, seek, kind) {
    super(parent, "chart", seek);
    this.kind = kind;
    this.readout = element("span", { className: "bar" });
    this.root.prepend(element("div", { className: "bar" }, element("h3", {}, kind.title), element("span", { className: "grow" }), this.readout));
  }

  /** All `runs` that are shown share one scale. */
  draw(run, axis, colours, runs) {
    const context = this.begin(run, axis);
    const inView = runs.flatMap((each) => each.frames);
    const top = roundUp(most(inView.map((frame) => most(this.kind.values(frame)))));
    const bottom = this.canvas.clientHeight - 5;
    Object.assign(context, { fillStyle: colours.quiet, textAlign: "right" });
    if (inView.some((frame) => most(this.kind.values(frame)))) context.fillText(this.kind.text(top).replace(" frames", ""), GUTTER - 6, 6);
    context.fillText("0", GUTTER - 6, bottom - 1);
    context.fillStyle = colours.line;
    context.fillRect(GUTTER, 4, this.span, 1);
    context.fillRect(GUTTER, bottom, this.span, 1);
    context.rect(GUTTER, 0, this.span, bottom + 2);
    context.clip();
    for (const event of run.events.filter((each) => each.kind !== "move")) {
      context.fillStyle = isTrouble(event) ? colours.drop : colours.line;
      context.fillRect(this.xOf(event.step, event.time_s) - 0.5, 4, 1, bottom - 4);
    }
    const lines = this.kind.byGroup ? run.groups.map((_, group) => colours.groups[group]) : [colours.ink];
    lines.forEach((colour, line) => {
      Object.assign(context, { strokeStyle: colour, lineWidth: 1.6, lineJoin: "round" });
      this.trace(context, line, (value) => bottom - ((bottom - 4) * value) / top);
    });
  }

  /** A line breaks at a pause, and where nothing was measured. */
  trace(context, line, yOf) {
    context.beginPath();
    let earlier = null;
    for (const frame of this.run.frames) {
      const value = this.kind.values(frame)[line] ?? null;
      if (value !== null) {
        const goesOn = earlier && (earlier.step === frame.step || !this.axis.gapS);
        if (!goesOn) context.moveTo(this.xOf(frame.step, Math.max(0, frame.time_s - frame.span_s)), yOf(value));
        context.lineTo(this.xOf(frame.step, frame.time_s), yOf(value));
      }
      earlier = value === null ? null : frame;
    }
    context.stroke();
  }

  point(place, { frame }) {
    super.point(place);
    const values = frame ? this.kind.values(frame) : [];
    const reading = (value, group) => (this.kind.byGroup ? groupKey(this.run.groups[group], group, this.kind.text(value)) : this.kind.text(value));
    this.readout.replaceChildren(...values.map(reading));
  }
}
