// One run's data, and the time axis that runs share. docs/reference/dashboard.md describes the format.

const FORMAT_VERSION = 1;
const bytesOf = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
const mapOf = ([indexes, values]) => new Map(indexes.map((index, n) => [index, values[n]]));

async function unpack(text) {
  const stream = new Blob([bytesOf(text)]).stream().pipeThrough(new DecompressionStream("gzip"));
  const data = await new Response(stream).json();
  if (data.version !== FORMAT_VERSION) throw new Error(`this recording's format is version ${data.version}`);
  return data;
}

class Run {
  frames = [];
  events = [];

  constructor({ frames = [], events = [], ...rest }) {
    this.setTables(rest);
    this.add(frames, events);
  }

  setTables({ cables = [], links = [], ...rest }) {
    Object.assign(this, { hosts: [], switches: [], groups: [] }, rest);
    this.cables = cables.map(([a, aPort, b, bPort, rateBps, bufferFrames]) => ({ a, aPort, b, bPort, rateBps, bufferFrames }));
    this.links = links.map(([src, dst, vc, group, job]) => ({ src, dst, group, job, name: `${src} → ${dst} (VC ${vc})` }));
    this.cableBetween = new Map(this.cables.map(({ a, b }, cable) => [`${a} ${b}`, cable]));
    this.layout = layOut(this);
  }

  /** A frame names only the paths that were reported in it. Here each gets all that are known, and its step's lanes. */
  add(frames, events) {
    for (const frame of frames) {
      const earlier = this.frames.at(-1);
      const [paths, lanes] = [[...(earlier?.paths ?? [])], [...(earlier?.lanes ?? [])]];
      for (const [link, path] of Object.entries(frame.paths)) {
        const seen = frame.lanes?.[link];
        const kept = this.steps_s && lanes[link]?.step === frame.step ? lanes[link].paths : null;
        paths[link] = path;
        lanes[link] = (seen || kept) && { step: frame.step, paths: { ...kept, ...seen } };
      }
      this.frames.push({
        ...frame,
        paths,
        lanes,
        load: bytesOf(frame.load),
        linkLoad: bytesOf(frame.link_load),
        queues: mapOf(frame.queue_frames),
        drops: mapOf(frame.dropped_frames),
        deepest: most(frame.queue_frames[1]),
      });
    }
    this.events.push(...events);
  }

  /** Whether it has the same kinds of traffic, so that the two can be compared. */
  isLike(other) {
    return String(this.groups) === String(other.groups);
  }

  /** The frame that covers this moment, or null once the step is over. */
  frameAt({ step, timeS }) {
    if (this.steps_s && !(timeS <= this.steps_s[step])) return null;
    const later = this.frames.find((frame) => frame.step > step || (frame.step === step && frame.time_s >= timeS));
    return later ?? this.frames.at(-1) ?? null;
  }

  /** By direction, in this step so far; live, in the last few seconds. */
  dropsUpTo({ step, timeS }) {
    const totals = new Map();
    const fromS = this.steps_s ? -Infinity : timeS - LIVE_DROPS_S;
    for (const frame of this.frames) {
      if (frame.step !== step || frame.time_s < fromS || frame.time_s - frame.span_s > timeS) continue;
      for (const [direction, frames] of frame.drops) totals.set(direction, (totals.get(direction) ?? 0) + frames);
    }
    return totals;
  }

  /** The sending node, then the receiving one. */
  endsOf(direction) {
    const { a, b } = this.cables[direction >> 1];
    return direction & 1 ? [b, a] : [a, b];
  }

  directionName(direction) {
    return this.endsOf(direction).join(" → ");
  }

  hopsOf(link, frame) {
    return this.hopsOn(frame.paths[link] ?? []);
  }

  /** The number and hops of each lane that was seen. None for a TTP link with one path. */
  lanesOf(link, frame) {
    return Object.entries(frame.lanes[link]?.paths ?? {}).map(([lane, path]) => ({ lane, hops: this.hopsOn(path) }));
  }

  hopsOn(path) {
    const hop = (n) => ({ direction: path[3 * n], latencyS: path[3 * n + 1] / 1e6, queueFrames: path[3 * n + 2] });
    return Array.from({ length: path.length / 3 }, (_, n) => hop(n));
  }

  /** Of its path, or of all its lanes that were seen. With the sender's own cable, which no report tells of. */
  directionsOf(link, frame) {
    const hops = [...this.hopsOf(link, frame), ...this.lanesOf(link, frame).flatMap((lane) => lane.hops)];
    const directions = [...new Set(hops.map((hop) => hop.direction))];
    const first = directions.length ? this.cableBetween.get(`${this.links[link].src} ${this.endsOf(directions[0])[0]}`) : undefined;
    return first === undefined ? directions : [2 * first, ...directions];
  }

  /** The TTP links that are sending on a cable, either way. */
  linksOn(cable, frame) {
    const crosses = (link) => this.directionsOf(link, frame).some((direction) => direction >> 1 === cable);
    return [...this.links.keys()].filter((link) => frame.linkLoad[link] && crosses(link));
  }

  /** Live, a TTP link has a row for each group that it has been in. */
  linkNamed(name, frame) {
    const rows = [...this.links.keys()].filter((link) => this.links[link].name === name);
    return rows.find((link) => frame?.linkLoad[link]) ?? rows.at(-1) ?? null;
  }
}

const LIVE_DROPS_S = 3;
const MOST_STEPS_APART = 24;

/** Places from 0 to 1. Pauses are cut to a gap, and each step is as wide as its slowest run. */
class Axis {
  constructor(lengthsS, fromS = 0) {
    this.lengthsS = lengthsS;
    this.fromS = fromS;
    this.gapS = lengthsS.length > MOST_STEPS_APART ? 0 : (0.05 * sum(lengthsS)) / lengthsS.length;
    this.startsS = [0];
    for (const lengthS of lengthsS) this.startsS.push(this.startsS.at(-1) + lengthS + this.gapS);
    this.totalS = this.startsS.pop() - this.gapS || 1;
  }

  static ofRuns(runs) {
    const steps = Math.max(1, most(runs.map((run) => run.steps_s.length)));
    return new Axis(Array.from({ length: steps }, (_, step) => most(runs.map((run) => run.steps_s[step]))));
  }

  placeOf(step, timeS) {
    return (this.startsS[step] + Math.min(timeS - this.fromS, this.lengthsS[step] + this.gapS / 2)) / this.totalS;
  }

  momentAt(place) {
    const step = Math.max(0, this.startsS.findLastIndex((startS) => startS <= place * this.totalS));
    return { step, timeS: this.fromS + clamp(place * this.totalS - this.startsS[step], 0, this.lengthsS[step]) };
  }
}
