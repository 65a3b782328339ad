// One run's data. docs/reference/recordings.md describes the format.

const FORMAT_VERSION = 2;
const KEPT_LIVE_EVENTS = 500;
const mapOf = ([indexes, values] = [[], []]) => new Map(indexes.map((index, n) => [index, values[n]]));

function bytesOf(base64) {
  const text = atob(base64);
  return new Uint8Array(text.length).map((_, n) => text.charCodeAt(n));
}

/** Of a table that `frames.packed` wrote. */
function rowsOf(table) {
  if (!table) return [];
  const cells = new { int16: Int16Array, int32: Int32Array, float64: Float64Array }[table.type](bytesOf(table.cells).buffer);
  const [length, width = 1] = table.shape;
  return Array.from({ length }, (_, row) => cells.subarray(row * width, (row + 1) * width));
}

async function unpack(text) {
  const stream = new Blob([bytesOf(text)]).stream().pipeThrough(new DecompressionStream("gzip"));
  const data = await new Response(stream).json();
  if (data.version !== FORMAT_VERSION) throw new Error(`this recording's format is version ${data.version}`);
  return data;
}

class Run {
  frames = [];
  events = [];
  reports = new Reports();

  /** With no data it is a live run, which `extend` fills. */
  constructor({ frames = [], events = [], reports, report_times_s, flows, flow_figures, ...tables } = {}) {
    this.setTables(tables);
    this.isLive = !this.steps_s;
    this.addFrames(frames);
    this.addEvents(events.map((event, id) => ({ ...event, id })));
    const timesS = rowsOf(report_times_s);
    rowsOf(reports).forEach((row, n) => this.reports.add(this.links[row[0]].name, new Report(row[1], row[2], timesS[n][0], row.subarray(3))));
    const figures = rowsOf(flow_figures);
    this.flows = rowsOf(flows).map(([step, link, label], n) => {
      const [sizeBytes, startS, endS, slowdown] = figures[n];
      return { step, link: this.links[link], label: this.flow_labels[label], sizeBytes, startS, endS, slowdown };
    });
    this.flowsByStep = Map.groupBy(this.flows, (flow) => flow.step);
  }

  setTables({ hosts, switches, cables, servers, links = [], groups = [], ...rest }) {
    Object.assign(this, rest, { groups, graph: new Graph({ hosts, switches, cables, servers }) });
    this.links = links.map(([src, dst, vc, group, job], number) => ({ number, src, dst, group, job, name: `${src} → ${dst} (VC ${vc})` }));
    this.linksNamed = Map.groupBy(this.links, (link) => link.name);
  }

  addFrames(frames) {
    for (const frame of frames) {
      for (const [link, lane, timeS, ...cells] of frame.reports ?? []) this.reports.add(this.links[link].name, new Report(lane, 0, timeS, cells));
      this.frames.push({
        ...frame,
        timeS: frame.time_s,
        load: bytesOf(frame.load),
        linkLoad: bytesOf(frame.link_load),
        paused: bytesOf(frame.paused ?? ""),
        queues: mapOf(frame.queue_frames),
        drops: mapOf(frame.dropped_frames),
        discards: new Map([...mapOf(frame.discarded_frames)].map(([number, frames]) => [this.graph.switches[number], frames])),
        deepest: most(frame.queue_frames[1]),
      });
    }
  }

  /** An event that is told again, with more detail, takes the place of the first telling. */
  addEvents(events) {
    const known = new Map(this.events.map((event) => [event.id, event]));
    for (const event of events) {
      const text = prose(event.text);
      known.set(event.id, { cables: [], ...event, text, timeS: event.time_s, link: text.match(/^\S+ → \S+ \(VC \d+\)/)?.[0] });
    }
    this.events = [...known.values()].sort((one, other) => one.step - other.step || one.timeS - other.timeS);
  }

  /** By a live controller's news. */
  extend({ tables, frames, events, kept_frames }) {
    if (tables) this.setTables(tables);
    this.addFrames(frames);
    this.addEvents(events);
    this.frames = this.frames.slice(-kept_frames);
    const oldestS = this.frames.length ? this.frames[0].timeS - this.frames[0].span_s : -Infinity;
    this.reports.forgetBefore(oldestS);
    this.events = this.events.slice(-KEPT_LIVE_EVENTS);
  }

  /** Whether it has the same kinds of traffic, so that the two can be compared. */
  isLike(other) {
    return String(this.groups) === String(other.groups);
  }

  /** Of the time before a moment, without the pauses between steps. */
  busyS({ step, timeS }) {
    return this.isLive ? timeS : sum(this.steps_s.slice(0, step)) + Math.min(timeS, this.steps_s[step] ?? 0);
  }
}
