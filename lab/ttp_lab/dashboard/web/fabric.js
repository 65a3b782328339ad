// The fabric on a canvas: cables, nodes, queues and drops.

const LOAD_SHADES = 10;
const LABELLED_MARKS = 8;
const LEAST_QUEUE_SHARE = 1 / 32;
const MOST_ZOOM = 32;
// A cable's load also counts headers and ACKs.
const ACK_ALLOWANCE = 1.2;

class FabricMap {
  zoom = 1;
  left = 0;

  /** `pick(cable)` is called with a cable that was clicked, or null. */
  constructor(canvas, pick) {
    this.canvas = canvas;
    canvas.onpointerdown = () => (this.dragged = 0);
    canvas.onpointermove = (event) => {
      if (!event.buttons) return showTip(event, this.describe(this.cableAt(event)));
      this.dragged += Math.abs(event.movementX);
      this.move(1, -event.movementX / canvas.clientWidth);
    };
    canvas.onpointerleave = (event) => showTip(event, null);
    canvas.onclick = (event) => this.dragged > 4 || pick(this.cableAt(event));
    canvas.onkeydown = (event) => {
      const change = { "+": [2, 0], "=": [2, 0], "-": [0.5, 0], ArrowLeft: [1, -0.2], ArrowRight: [1, 0.2] }[event.key];
      if (!change || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      this.move(...change);
    };
  }

  /** Zooms about the middle, and pans by a share of what is in view. */
  move(factor, share) {
    const middle = this.left + (0.5 + share) / this.zoom;
    this.zoom = clamp(this.zoom * factor, 1, MOST_ZOOM);
    this.left = clamp(middle - 0.5 / this.zoom, 0, 1 - 1 / this.zoom);
    this.draw(this.scene);
  }

  draw(scene) {
    this.scene = scene;
    const { run, frame, link, colours } = scene;
    const context = (this.context = freshContext(this.canvas));
    this.width = this.canvas.clientWidth;
    this.height = this.canvas.clientHeight;
    this.thickest = clamp((0.8 * this.zoom * this.width) / run.cables.length, 1.3, 9);
    this.measure();
    this.stroke([...run.cables.keys()], colours.line, Math.min(1, this.thickest / 2));
    if (frame) {
      context.globalAlpha = link === null ? 1 : 0.25;
      if (scene.colouring === "load") this.drawLoad();
      else this.drawTraffic();
      context.globalAlpha = 1;
      if (link !== null) this.drawPath();
      this.drawFaults();
    }
    if (scene.cable !== null) this.stroke([scene.cable], colours.ink, 1.5, [2, 3]);
    this.drawNodes();
    if (frame) this.drawQueues();
    this.drawDrops();
  }

  pointOf(name) {
    const { x, y } = this.scene.run.layout.get(name);
    return [(x - this.left) * this.zoom * this.width, 34 + y * (this.height - 58)];
  }

  /** Cables within a tier, and those beside another, bend so that each can be seen. */
  measure() {
    const earlier = new Map();
    this.lines = this.scene.run.cables.map(({ a, b }) => {
      const [[x0, y0], [x1, y1]] = [this.pointOf(a), this.pointOf(b)];
      const twins = earlier.get(`${a} ${b}`) ?? 0;
      earlier.set(`${a} ${b}`, twins + 1);
      const length = Math.hypot(x1 - x0, y1 - y0) || 1;
      const [nx, ny] = [(y0 - y1) / length, (x1 - x0) / length];
      const bend = 22 * Math.ceil(twins / 2) * (twins % 2 ? 1 : -1);
      const rise = y0 === y1 ? Math.min(60, length / 3) : 0;
      const middle = [(x0 + x1) / 2 + nx * bend, (y0 + y1) / 2 + ny * bend - rise];
      return { x0, y0, x1, y1, nx, ny, length, middle, isBent: Boolean(bend || rise) };
    });
  }

  /** The point a share of the way from a direction's sender. */
  along(direction, share) {
    const { x0, y0, x1, y1, middle } = this.lines[direction >> 1];
    const t = direction & 1 ? 1 - share : share;
    const blend = (from, by, to) => (1 - t) ** 2 * from + 2 * t * (1 - t) * by + t ** 2 * to;
    return [blend(x0, middle[0], x1), blend(y0, middle[1], y1)];
  }

  nearSender(direction, pixels) {
    return this.along(direction, Math.min(pixels / 60, pixels / this.lines[direction >> 1].length));
  }

  stroke(cables, colour, width, dashes = [], offset = 0) {
    const { context } = this;
    Object.assign(context, { strokeStyle: colour, lineWidth: width });
    context.setLineDash(dashes);
    for (const cable of cables) {
      const { x0, y0, x1, y1, nx, ny, middle, isBent } = this.lines[cable];
      if (Math.max(x0, x1) < 0 || Math.min(x0, x1) > this.width) continue;
      const [dx, dy] = [nx * offset, ny * offset];
      context.beginPath();
      context.moveTo(x0 + dx, y0 + dy);
      if (isBent) context.quadraticCurveTo(middle[0] + dx, middle[1] + dy, x1 + dx, y1 + dy);
      else context.lineTo(x1 + dx, y1 + dy);
      context.stroke();
    }
    context.setLineDash([]);
  }

  /** A cable shows its busier direction, and the busiest cables are drawn last. */
  drawLoad() {
    const { run, frame, colours } = this.scene;
    const shades = Array.from({ length: LOAD_SHADES + 1 }, () => []);
    for (const cable of run.cables.keys()) {
      const percent = Math.max(frame.load[2 * cable] ?? 0, frame.load[2 * cable + 1] ?? 0);
      if (percent > 1) shades[Math.round((percent * LOAD_SHADES) / 100)].push(cable);
    }
    shades.forEach((cables, shade) => {
      const share = shade / LOAD_SHADES;
      this.stroke(cables, colours.load(share), this.thickest * (0.2 + 0.45 * share));
    });
  }

  /** A stripe for each group on a cable, as wide as its rate. Samples can't tell how lanes share theirs, so they get the rest of its load. */
  drawTraffic() {
    const { run, frame, colours } = this.scene;
    const percents = new Map();
    const stripesOf = (direction) => {
      if (!percents.has(direction >> 1)) percents.set(direction >> 1, [...run.groups, "lanes"].map(() => [0, 0]));
      return percents.get(direction >> 1);
    };
    const isInner = (direction) => run.endsOf(direction).every((name) => run.layout.get(name).tier);
    const spread = new Set();
    run.links.forEach(({ group }, link) => {
      if (!frame.linkLoad[link]) return;
      if (frame.lanes[link]) spread.add(group);
      for (const direction of run.directionsOf(link, frame)) {
        if (!(frame.lanes[link] && isInner(direction))) stripesOf(direction)[group][direction & 1] += frame.linkLoad[link];
      }
    });
    const rest = spread.size === 1 ? [...spread][0] : run.groups.length;
    for (const direction of spread.size ? [...frame.load.keys()].filter(isInner) : []) {
      const percent = (frame.load[direction] * run.cables[direction >> 1].rateBps) / run.host_rate_bps;
      const known = sum(stripesOf(direction).map((ways) => ways[direction & 1]));
      if (percent > ACK_ALLOWANCE * known) stripesOf(direction)[rest][direction & 1] += percent - known;
    }
    for (const [cable, groups] of percents) {
      const scale = (this.thickest * run.host_rate_bps) / run.cables[cable].rateBps / 100;
      const widths = groups.map((ways) => most(ways) && clamp(most(ways) * scale, this.thickest / 7, this.thickest));
      let edge = -sum(widths) / 2;
      widths.forEach((width, group) => {
        if (width) this.stroke([cable], group < run.groups.length ? colours.groups[group] : colours.quiet, width, [], edge + width / 2);
        edge += width;
      });
    }
  }

  drawPath() {
    const { run, frame, link, colours } = this.scene;
    const cables = run.directionsOf(link, frame).map((direction) => direction >> 1);
    this.stroke(cables, colours.ink, 7);
    this.stroke(cables, colours.groups[run.links[link].group], 4);
    for (const { direction, latencyS } of frame.lanes[link] ? [] : run.hopsOf(link, frame)) {
      if (latencyS) this.label(timeText(latencyS), ...this.along(direction, 0.72), colours.ink);
    }
  }

  drawFaults() {
    const { frame, colours } = this.scene;
    const faults = Object.entries(frame.states);
    for (const [cable, state] of faults) {
      this.stroke([cable], state === "drained" ? colours.quiet : colours.drop, 2, [6, 4]);
      if (faults.length <= LABELLED_MARKS) this.label(state, ...this.along(2 * cable, 0.5), colours.drop);
    }
  }

  drawNodes() {
    const { context, scene } = this;
    const { run, frame, colours } = scene;
    const sending = run.links.filter((_, link) => frame?.linkLoad[link] && scene.colouring === "traffic");
    const groupAt = new Map(sending.flatMap(({ src, dst, group }) => [[src, group], [dst, group]]));
    const receivers = new Set(sending.map((link) => link.dst));
    const chosen = scene.link === null ? [] : [run.links[scene.link].src, run.links[scene.link].dst];
    for (const { name, tier, room } of run.layout.values()) {
      const [x, y] = this.pointOf(name);
      const space = room * this.zoom * this.width;
      if (x < -space || x > this.width + space) continue;
      const textWidth = space > 22 ? context.measureText(name).width : Infinity;
      const fits = textWidth + (tier ? 12 : 3) < space;
      const colour = colours.groups[groupAt.get(name)];
      Object.assign(context, { lineWidth: 1, strokeStyle: colours.quiet, fillStyle: colours.card });
      context.beginPath();
      if (tier === 0) {
        const radius = clamp(space / 3, 0.5, 5);
        if (colour) Object.assign(context, { strokeStyle: colour, fillStyle: colour });
        if (receivers.has(name)) context.rect(x - 1.3 * radius, y - 1.3 * radius, 2.6 * radius, 2.6 * radius);
        else context.arc(x, y, radius, 0, 2 * Math.PI);
      } else {
        const [width, height] = fits ? [textWidth + 8, 17] : [clamp(0.6 * space, 1, 14), clamp(space, 5, 10)];
        context.roundRect(x - width / 2, y - height / 2, width, height, fits ? 4 : 1);
      }
      context.fill();
      context.stroke();
      context.fillStyle = tier || colour ? colours.ink : colours.quiet;
      if (fits || chosen.includes(name)) context.fillText(name, x, tier ? y + 0.5 : y + 16);
    }
  }

  drawQueues() {
    const { context } = this;
    const { run, frame, colours } = this.scene;
    const shareOf = (direction, frames) => Math.min(1, frames / run.cables[direction >> 1].bufferFrames);
    const queues = [...frame.queues].filter(([direction, frames]) => frames > 2 && shareOf(direction, frames) >= LEAST_QUEUE_SHARE);
    for (const { direction, frames, x, y, isLabelled } of this.marks(queues)) {
      const fullness = Math.sqrt(shareOf(direction, frames));
      const radius = isLabelled ? 7 + 8 * fullness : 1.5 + (1 + this.thickest) * fullness;
      Object.assign(context, { fillStyle: colours.ink, strokeStyle: colours.card, lineWidth: 1 });
      context.beginPath();
      context.arc(x, y, radius, 0, 2 * Math.PI);
      context.fill();
      context.stroke();
      context.fillStyle = colours.card;
      if (isLabelled) context.fillText(frames, x, y + 0.5);
    }
  }

  drawDrops() {
    for (const { frames, x, y, isLabelled } of this.marks([...this.scene.drops])) {
      this.label(isLabelled ? `×${count(frames)}` : "×", x + (isLabelled ? 34 : 0), y, this.scene.colours.drop);
    }
  }

  /** Places for counts at ports, the greatest last. The greatest few in view get a number, if it has room. */
  marks(counts) {
    const labelled = [];
    const marks = counts.toSorted((a, b) => b[1] - a[1]).map(([direction, frames]) => {
      const [x, y] = this.nearSender(direction, 28);
      const hasRoom = x > 0 && x < this.width && labelled.every(([ox, oy]) => Math.hypot(ox - x, oy - y) > 22);
      const isLabelled = hasRoom && labelled.length < LABELLED_MARKS;
      if (isLabelled) labelled.push([x, y]);
      return { direction, frames, x, y, isLabelled };
    });
    return marks.reverse();
  }

  label(text, x, y, colour) {
    const { context } = this;
    context.save();
    Object.assign(context, { font: "bold 12px system-ui, sans-serif", fillStyle: this.scene.colours.card });
    const width = context.measureText(text).width + 4;
    context.fillRect(x - width / 2, y - 7, width, 14);
    context.fillStyle = colour;
    context.fillText(text, x, y);
    context.restore();
  }

  cableAt({ offsetX: x, offsetY: y }) {
    let [nearest, least] = [null, 8];
    this.lines.forEach(({ x0, y0, x1, y1, length }, cable) => {
      const share = clamp(((x - x0) * (x1 - x0) + (y - y0) * (y1 - y0)) / length ** 2, 0, 1);
      const [px, py] = this.along(2 * cable, share);
      const distance = Math.hypot(px - x, py - y);
      if (distance < least) [nearest, least] = [cable, distance];
    });
    return nearest;
  }

  describe(cable) {
    if (cable === null) return null;
    const { run, frame, drops } = this.scene;
    const { a, aPort, b, bPort, rateBps } = run.cables[cable];
    const title = `${a}:${aPort} – ${b}:${bPort}, ${rateText(rateBps)} ${frame?.states[cable] ?? ""}`;
    if (!frame) return title;
    const ways = [2 * cable, 2 * cable + 1].map(
      (way) => `${run.directionName(way)}: ${frame.load[way] ?? 0}% load, ${frame.queues.get(way) ?? 0} queued, ${drops.get(way) ?? 0} dropped`,
    );
    const links = run.linksOn(cable, frame).length;
    return [title, ...ways, links ? `${links} TTP links; click to follow each in turn` : ""].join("\n");
  }
}
