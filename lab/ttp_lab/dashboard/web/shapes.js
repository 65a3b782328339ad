// A layout in pixels: a box for each node, a line for each cable, and free places for marks.

const MARGIN_TOP = 38;
const MARGIN_BOTTOM = 28;
const FOLD_ROW_HEIGHT = 12;
const CLICK_REACH = 8;
/** A mark with no room on its line goes as near beside it as it can. */
const ASIDE_PIXELS = [0, ...[10, 16, 22, 28, 34, 40].flatMap((pixels) => [-pixels, pixels])];

const overlap = (one, other) => Math.abs(one.x - other.x) < one.halfWidth + other.halfWidth && Math.abs(one.y - other.y) < one.halfHeight + other.halfHeight;

class Shapes {
  /** `view` is the zoom, and the share of the layout that lies beyond the canvas's left and top. */
  constructor(graph, layout, view, context) {
    Object.assign(this, { graph, layout, view, context, width: context.canvas.clientWidth, height: context.canvas.clientHeight });
    const widest = (names) => context.measureText(names.reduce((a, b) => (b.length > a.length ? b : a), "")).width;
    this.nameWidths = { host: widest(graph.hosts), switch: widest(graph.switches) };
    this.boxes = new Map(unique([...layout.nodeOf.values()]).map((node) => [node, this.makeBox(node)]));
    this.makeLines();
    /** What no mark may cover. */
    this.taken = [...this.boxes.values()].flatMap((box) => (box.label && this.isInView(box) ? [box.label, ...(box.isHost ? [box] : [])] : []));
  }

  pointOf(x, y) {
    const { zoom, left, top } = this.view;
    const down = this.layout.isMesh ? (y - top) * zoom : y;
    return { x: (x - left) * zoom * this.width, y: MARGIN_TOP + down * (this.height - MARGIN_TOP - MARGIN_BOTTOM) };
  }

  boxOf(name) {
    return this.boxes.get(this.layout.nodeOf.get(name));
  }

  isInView({ x, halfWidth }) {
    return x > -halfWidth - 30 && x < this.width + halfWidth + 30;
  }

  makeBox(node) {
    const space = node.room * this.view.zoom * this.width;
    const { x, y } = this.pointOf(node.x, node.y);
    if (node.fold) {
      const bottom = Math.max(this.pointOf(node.x, node.bottom).y + 14, y + 14 + FOLD_ROW_HEIGHT * node.fold.rows.length);
      const label = this.labelFor([node.name, node.name.match(/\d*$/)[0]], space - 6, x, y);
      const halfWidth = Math.min(0.45 * space, Math.max(50, 2 * most(node.fold.rows.map((row) => row.length))));
      return { node, x, y: (y - 10 + bottom) / 2, halfWidth, halfHeight: (bottom - y + 10) / 2, label, socket: { x, y: node.y ? y - 10 : bottom } };
    }
    const isHost = this.graph.hostSet.has(node.name);
    const fits = this.nameWidths[isHost ? "host" : "switch"] + (isHost ? 3 : 11) < space;
    const texts = fits ? [node.name] : isHost ? [] : [node.name.match(/\d*$/)[0]];
    if (isHost) return this.makeHostBox(node, texts, space, x, y);
    const label = this.labelFor(texts, fits ? Infinity : space > 20 ? space - 2 : 0, x, y);
    return { node, x, y, halfWidth: label?.halfWidth ?? clamp(0.3 * space, 0.5, 7), halfHeight: label?.halfHeight ?? clamp(space / 2, 2.5, 5), label };
  }

  makeHostBox(node, texts, space, x, y) {
    const radius = clamp(space / 3, 0.5, 5);
    const [right, down] = node.outward ?? [0, 1];
    const reach = node.outward ? clamp(0.14 * node.reach * this.view.zoom * this.width, 16, 34) : 0;
    const box = { node, isHost: true, x: x + right * (reach + (reach && this.nameWidths.switch / 2)), y: y + down * reach, halfWidth: radius, halfHeight: radius };
    return { ...box, label: this.labelFor(texts, Infinity, box.x + 20 * right, box.y + 15 * down) };
  }

  /** For the first of the texts that has room. */
  labelFor(texts, space, x, y) {
    const labels = texts.filter(Boolean).map((text) => ({ text, x, y, halfWidth: this.context.measureText(text).width / 2 + 4, halfHeight: 8.5 }));
    return labels.find((label) => 2 * label.halfWidth - 4 <= space);
  }

  /** The cables of a fold share a line to each other box, and have none within it. Others bend so that each can be seen. */
  makeLines() {
    const numbers = new Map([...this.boxes.values()].map((box, number) => [box, number]));
    const between = new Map();
    this.lines = [];
    this.lineOf = this.graph.cables.map(({ a, b }, cable) => {
      const [from, to] = [this.boxOf(a), this.boxOf(b)];
      if (from === to) return undefined;
      const key = [numbers.get(from), numbers.get(to)].sort().join();
      if (!between.has(key)) between.set(key, []);
      const twins = between.get(key);
      if (!twins.length || !(from.node.fold || to.node.fold)) {
        twins.push(this.makeLine(from, to, twins.length));
        this.lines.push(twins.at(-1));
      }
      twins.at(-1).cables.push(cable);
      return twins.at(-1);
    });
  }

  makeLine(from, to, twins) {
    const [{ x: x0, y: y0 }, { x: x1, y: y1 }] = [from.socket ?? from, to.socket ?? to];
    const length = Math.hypot(x1 - x0, y1 - y0) || 1;
    const [nx, ny] = [(y0 - y1) / length, (x1 - x0) / length];
    const bend = 22 * Math.ceil(twins / 2) * (twins % 2 ? 1 : -1);
    const rise = y0 === y1 && !this.layout.isMesh ? Math.min(60, length / 3) : 0;
    const middle = [(x0 + x1) / 2 + nx * bend, (y0 + y1) / 2 + ny * bend - rise];
    return { from, cables: [], x0, y0, x1, y1, nx, ny, length, middle, isBent: Boolean(bend || rise) };
  }

  along({ x0, y0, x1, y1, middle }, share) {
    const blend = (from, by, to) => (1 - share) ** 2 * from + 2 * share * (1 - share) * by + share ** 2 * to;
    return { x: blend(x0, middle[0], x1), y: blend(y0, middle[1], y1) };
  }

  /** Where marks of a direction belong: its line and sender, or else the fold that hides it. */
  siteOf(direction) {
    const [line, box] = [this.lineOf[direction >> 1], this.boxOf(this.graph.endsOf(direction)[0])];
    if (!line) return box;
    line.sites ??= [false, true].map((isBack) => ({ line, isBack }));
    return line.sites[Number(line.from !== box)];
  }

  /** The best first. On a line they begin `share` of the way from the sender. */
  *placesAt(site, { halfWidth, halfHeight }, share) {
    if (!site.line) {
      const [across, down] = [site.halfWidth + halfWidth + 2, site.halfHeight + halfHeight + 1];
      if (site.node.fold) for (const y of [0.5, -0.2, 0.15]) yield { x: site.x, y: site.y + y * site.halfHeight };
      for (const [x, y] of [[0, -1], [-1, 0], [1, 0], [0, 1], [1, -1], [-1, -1], [1, 1], [-1, 1]]) yield { x: site.x + x * across, y: site.y + y * down };
      return;
    }
    const { line, isBack } = site;
    for (const aside of ASIDE_PIXELS) {
      for (let pixels = Math.max(12, share * line.length); pixels < 0.9 * line.length && pixels < 120 + share * line.length; pixels += 6) {
        const { x, y } = this.along(line, isBack ? 1 - pixels / line.length : pixels / line.length);
        yield { x: x + aside * line.nx, y: y + aside * line.ny };
      }
    }
  }

  /** A place in view that covers no name and no earlier mark, if there is one. */
  take(site, size, share = 0) {
    for (const point of this.placesAt(site, size, share)) {
      const place = { ...point, ...size };
      const isInside = place.x >= size.halfWidth && place.x <= this.width - size.halfWidth && place.y > 0 && place.y < this.height;
      if (isInside && !this.taken.some((other) => overlap(place, other))) {
        this.taken.push(place);
        return place;
      }
    }
    return undefined;
  }

  boxAt(x, y) {
    return [...this.boxes.values()].find((box) => overlap(box, { x, y, halfWidth: 1, halfHeight: 1 }));
  }

  lineAt(x, y) {
    let [nearest, least] = [undefined, CLICK_REACH];
    for (const line of this.lines) {
      const { x0, y0, x1, y1, length } = line;
      const point = this.along(line, clamp(((x - x0) * (x1 - x0) + (y - y0) * (y1 - y0)) / length ** 2, 0, 1));
      const distance = Math.hypot(point.x - x, point.y - y);
      if (distance < least) [nearest, least] = [line, distance];
    }
    return nearest;
  }
}
