// Painting the cables: their load or their traffic, what is chosen, and what is broken.

const LOAD_SHADES = 10;
// A cable's load also counts headers and ACKs.
const ACK_ALLOWANCE = 1.2;

class CablePainter {
  constructor(shapes, snapshot, colours) {
    Object.assign(this, { shapes, snapshot, colours, context: shapes.context });
    this.thickest = clamp((0.8 * shapes.view.zoom * shapes.width) / shapes.lines.length, 1.3, shapes.lines.some((line) => line.cables.length > 1) ? 4 : 9);
  }

  paint({ colouring, link, cables }) {
    const { context, shapes, colours } = this;
    const chosen = this.linesOf(cables);
    // Without tiers, only the lines tell what leads where.
    this.stroke(shapes.lines, shapes.layout.isMesh ? colours.quiet : colours.line, Math.min(shapes.layout.isMesh ? 0.6 : 1, this.thickest / 2));
    this.stroke(chosen, colours.ink, this.thickest + 7);
    this.stroke(chosen, colours.card, this.thickest + 3);
    context.globalAlpha = link ? 0.2 : 1;
    if (colouring === "load") this.paintLoad();
    else this.paintTraffic();
    context.globalAlpha = 1;
    if (link) this.paintPaths(link);
    for (const [cable, state] of this.snapshot.states) {
      this.stroke(this.linesOf([cable]), state === "drained" ? colours.quiet : colours.drop, 2, [6, 4]);
    }
  }

  linesOf(cables) {
    return unique(cables.map((cable) => this.shapes.lineOf[cable]).filter(Boolean));
  }

  stroke(lines, colour, width, dashes = [], offset = 0) {
    const { context } = this;
    Object.assign(context, { strokeStyle: colour, lineWidth: width });
    context.setLineDash(dashes);
    for (const { x0, y0, x1, y1, nx, ny, middle, isBent } of lines) {
      if (Math.max(x0, x1) < 0 || Math.min(x0, x1) > this.shapes.width) continue;
      const [dx, dy] = [nx * offset, ny * offset];
      context.beginPath();
      context.moveTo(x0 + dx, y0 + dy);
      if (isBent) context.quadraticCurveTo(middle[0] + dx, middle[1] + dy, x1 + dx, y1 + dy);
      else context.lineTo(x1 + dx, y1 + dy);
      context.stroke();
    }
    context.setLineDash([]);
  }

  /** A line shows its busiest direction, and the busiest lines are drawn last. */
  paintLoad() {
    const shades = Array.from({ length: LOAD_SHADES + 1 }, () => []);
    for (const line of this.shapes.lines) {
      const percent = most(line.cables.flatMap(waysOf).map((direction) => this.snapshot.loadOf(direction)));
      if (percent > 1) shades[Math.round((percent * LOAD_SHADES) / 100)].push(line);
    }
    shades.forEach((lines, shade) => {
      const share = shade / LOAD_SHADES;
      this.stroke(lines, this.colours.load(share), this.thickest * (0.2 + 0.45 * share));
    });
  }

  /** A stripe for each group on a cable, as wide as its rate. */
  paintTraffic() {
    const { run } = this.snapshot;
    const colours = [...this.colours.groups.slice(0, run.groups.length), this.colours.quiet];
    const shares = this.trafficShares();
    for (const line of this.shapes.lines) {
      const ways = line.cables.flatMap(waysOf).flatMap((direction) => (shares.has(direction) ? [shares.get(direction)] : []));
      const widths = colours.map((_, group) => most(ways.map((way) => way[group]))).map((share) => share && this.thickest * clamp(share, 1 / 7, 1));
      let edge = -sum(widths) / 2;
      widths.forEach((width, group) => {
        if (width) this.stroke([line], colours[group], width, [], edge + width / 2);
        edge += width;
      });
    }
  }

  /** By direction, each group's share of its rate. TTP links with many paths, or none known, get the load that is left. */
  trafficShares() {
    const { snapshot } = this;
    const { run, graph } = snapshot;
    const shares = new Map();
    const sharesOf = (direction) => shares.get(direction) ?? shares.set(direction, Array(run.groups.length + 1).fill(0)).get(direction);
    const unplaced = new Set();
    for (const link of run.links.filter((each) => snapshot.percentOf(each) && !graph.isInOneServer(each))) {
      const hasPath = !snapshot.isSpread(link) && snapshot.reportsOf(link).length > 0;
      if (!hasPath) unplaced.add(link.group);
      for (const direction of snapshot.directionsOf(link)) {
        if (!snapshot.loadOf(direction) || (!hasPath && graph.joinsSwitches(direction))) continue;
        sharesOf(direction)[link.group] += snapshot.rateOf(link) / graph.cables[direction >> 1].rateBps;
      }
    }
    const rest = unplaced.size === 1 ? [...unplaced][0] : run.groups.length;
    for (let direction = 0; unplaced.size && direction < 2 * graph.cables.length; direction++) {
      if (!graph.joinsSwitches(direction)) continue;
      const [load, known] = [snapshot.loadOf(direction) / 100, sum(sharesOf(direction))];
      if (load > ACK_ALLOWANCE * known) sharesOf(direction)[rest] += load - known;
    }
    return shares;
  }

  /** Each lane is a strand of its own, beside the others where they share a cable. Few are sampled, so the other paths get thin lines. */
  paintPaths(link) {
    const { snapshot, colours } = this;
    if (snapshot.isSpread(link)) this.stroke(this.linesOf(snapshot.cablesOpenTo(link)), colours.groups[link.group], 1.4);
    const lines = snapshot.reportsOf(link).flatMap((report) => this.linesOf(snapshot.pathOf(link, report).map((direction) => direction >> 1)));
    for (const [line, { length }] of Map.groupBy(lines, (each) => each)) {
      const apart = Math.min(snapshot.isSpread(link) ? 3.5 : 5, 20 / length);
      this.stroke([line], colours.ink, apart * length + 2);
      for (let lane = 0; lane < length; lane++) this.stroke([line], colours.groups[link.group], 0.72 * apart, [], apart * (lane - (length - 1) / 2));
    }
  }
}
