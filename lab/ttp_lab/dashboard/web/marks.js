// Painting what stands beside cables and nodes: queues, drops, pauses and words. None of it covers a name.

const LABELLED_MARKS = 8;
const MOST_MARKS = 150;
const LEAST_QUEUE_SHARE = 1 / 32;

class MarkPainter {
  constructor(shapes, snapshot, colours) {
    Object.assign(this, { shapes, snapshot, colours, context: shapes.context });
  }

  /** What comes first gets the best places. */
  paint({ link, shared }) {
    this.paintFaults();
    this.paintQueues();
    this.paintDrops();
    if (shared !== undefined) this.pointAt(shared);
    if (link) this.paintLatencies(link);
    this.paintPauses();
    for (const box of this.shapes.boxes.values()) {
      if (box.node.rail !== undefined && box.label) this.label(`rail ${box.node.rail}`, box, this.colours.quiet);
    }
  }

  /** The sites of some directions, each with its directions' values merged, the greatest first. */
  bySite(values, merge) {
    const sites = Map.groupBy(values, ([place]) => (place.node ? place : this.shapes.siteOf(place)));
    const merged = [...sites].map(([site, own]) => [site, merge(own.map(([, value]) => value))]);
    return merged.sort((one, other) => other[1] - one[1]).slice(0, MOST_MARKS);
  }

  paintFaults() {
    const states = [...this.snapshot.states];
    const sites = [...Map.groupBy(states, ([cable]) => this.shapes.siteOf(2 * cable))];
    for (const [site, own] of sites.slice(0, 4 * LABELLED_MARKS)) {
      const words = unique(own.map(([, word]) => word)).join(", ");
      const isAlone = site.line?.cables.length === 1;
      if (!isAlone || sites.length <= LABELLED_MARKS) this.label(isAlone ? words : `${own.length} ${words}`, site, words === "drained" ? this.colours.quiet : this.colours.drop, 0.5);
    }
  }

  paintDrops() {
    const { drops, discards } = this.snapshot;
    const inSwitches = [...discards].map(([name, frames]) => [this.shapes.boxOf(name), frames]);
    this.bySite([...drops, ...inSwitches], sum).forEach(([site, frames], rank) => {
      const hasNumber = rank < 2 * LABELLED_MARKS && this.label(`×${count(frames)}`, site, this.colours.drop);
      if (!hasNumber) this.label("×", site, this.colours.drop);
    });
  }

  paintQueues() {
    const { context, colours } = this;
    const { frame, graph } = this.snapshot;
    const roomOf = (direction) => graph.cables[direction >> 1].bufferFrames;
    const queues = [...(frame?.queues ?? [])].filter(([direction, frames]) => frames > Math.max(2, LEAST_QUEUE_SHARE * roomOf(direction)));
    const room = most(queues.map(([direction]) => roomOf(direction)));
    this.bySite(queues, most).forEach(([site, frames], rank) => {
      const fullness = Math.sqrt(Math.min(1, frames / room));
      const disc = (radius) => this.shapes.take(site, { halfWidth: radius, halfHeight: radius });
      const large = rank < LABELLED_MARKS && disc(Math.max(7 + 7 * fullness, context.measureText(frames).width / 2 + 2));
      const place = large || disc(2 + 3 * fullness);
      if (!place) return;
      Object.assign(context, { fillStyle: colours.ink, strokeStyle: colours.card, lineWidth: 1 });
      context.beginPath();
      context.arc(place.x, place.y, place.halfWidth, 0, 2 * Math.PI);
      context.fill();
      context.stroke();
      context.fillStyle = colours.card;
      if (large) context.fillText(frames, place.x, place.y + 0.5);
    });
  }

  /** Two bars, at the end that is kept from sending. */
  paintPauses() {
    const { context } = this;
    const paused = [...(this.snapshot.frame?.paused.entries() ?? [])].filter(([, percent]) => percent);
    for (const [site, percent] of this.bySite(paused, most)) {
      const halfHeight = 3.5 + 0.035 * percent;
      const place = this.shapes.take(site, { halfWidth: 5, halfHeight });
      if (!place) continue;
      context.fillStyle = this.colours.card;
      context.fillRect(place.x - 5, place.y - halfHeight - 1, 10, 2 * halfHeight + 2);
      context.fillStyle = this.colours.pause;
      for (const left of [-4, 1]) context.fillRect(Math.round(place.x) + left, place.y - halfHeight, 3, 2 * halfHeight);
    }
  }

  paintLatencies(link) {
    for (const report of this.snapshot.isSpread(link) ? [] : this.snapshot.reportsOf(link)) {
      for (const { direction, latencyS } of report.hops) {
        if (latencyS) this.label(timeText(latencyS), this.shapes.siteOf(direction), this.colours.ink, 0.6);
      }
    }
  }

  /** A ring round the cable that the bystanders share, with a word beside it. */
  pointAt(direction) {
    const { context, shapes, colours } = this;
    const site = shapes.siteOf(direction);
    const ring = site.line && shapes.take(site, { halfWidth: 11, halfHeight: 11 }, 0.55);
    if (ring) {
      Object.assign(context, { strokeStyle: colours.ink, lineWidth: 2.5 });
      context.beginPath();
      context.arc(ring.x, ring.y, 10, 0, 2 * Math.PI);
      context.stroke();
    }
    this.label("shared", ring ? { ...ring, node: {} } : site, colours.ink, 0.5);
  }

  /** Returns whether it found room. */
  label(text, site, colour, share) {
    const { context } = this;
    context.save();
    context.font = "bold 12px system-ui, sans-serif";
    const place = this.shapes.take(site, { halfWidth: context.measureText(text).width / 2 + 2, halfHeight: 7 }, share);
    if (place) {
      context.fillStyle = this.colours.card;
      context.fillRect(place.x - place.halfWidth, place.y - 7, 2 * place.halfWidth, 14);
      context.fillStyle = colour;
      context.fillText(text, place.x, place.y);
    }
    context.restore();
    return Boolean(place);
  }
}
