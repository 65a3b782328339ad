// The fabric on a canvas, which can be zoomed, dragged and clicked.

const MOST_ZOOM = 32;
const MAP_KEYS = { "+": [2], "=": [2], "-": [0.5], ArrowLeft: [1, -0.2], ArrowRight: [1, 0.2], ArrowUp: [1, 0, -0.2], ArrowDown: [1, 0, 0.2] };
const EVERY_FOLD = "all";

class FabricMap {
  view = { zoom: 1, left: 0, top: 0 };

  /** `choose(choice)` is called with what was clicked. */
  constructor(canvas, choose) {
    Object.assign(this, { canvas, choose });
    canvas.onpointerdown = () => (this.dragged = 0);
    canvas.onpointermove = (event) => {
      if (!event.buttons) return showTip(event, this.describe(event));
      this.dragged += Math.hypot(event.movementX, event.movementY);
      this.move(1, -event.movementX / canvas.clientWidth, -event.movementY / canvas.clientHeight);
    };
    canvas.onpointerleave = (event) => showTip(event, null);
    canvas.onclick = (event) => this.dragged > 4 || this.click(event);
    canvas.onkeydown = (event) => {
      const change = MAP_KEYS[event.key];
      if (!change || event.ctrlKey || event.metaKey || event.altKey || (change[2] && !this.shapes.layout.isMesh)) return;
      event.preventDefault();
      this.move(...change);
    };
  }

  /** Zooms about the middle, and pans by shares of what is in view. */
  move(factor, right = 0, down = 0) {
    const { view } = this;
    const zoom = clamp(view.zoom * factor, 1, MOST_ZOOM);
    const moved = (edge, share) => clamp(edge + (0.5 + share) / view.zoom - 0.5 / zoom, 0, 1 - 1 / zoom);
    this.view = { zoom, left: moved(view.left, right), top: moved(view.top, down) };
    this.draw(this.snapshot, this.scene);
  }

  /** A Tiers or a Mesh. */
  planOf(graph) {
    if (graph !== this.plan?.graph) this.plan = isMesh(graph) ? new Mesh(graph) : new Tiers(graph);
    return this.plan;
  }

  /** `scene` says how to colour, what is chosen, and which fold is open. The folds of what is chosen open too. */
  draw(snapshot, scene) {
    Object.assign(this, { snapshot, scene });
    const { graph } = snapshot;
    const { link, cables, unfolded, colours } = scene;
    const wanted = [link?.src, link?.dst, ...(cables.length === 1 ? graph.endsOf(2 * cables[0]) : [])];
    const layout = this.planOf(graph).layOut((fold) => [fold.name, EVERY_FOLD].includes(unfolded) || wanted.some((name) => fold.members.has(name)));
    this.canvas.classList.toggle("tall", layout.isMesh || this.plan.folds.length > 0);
    this.shapes = new Shapes(graph, layout, this.view, freshContext(this.canvas));
    const [lines, nodes, marks] = [CablePainter, NodePainter, MarkPainter].map((Painter) => new Painter(this.shapes, snapshot, colours));
    nodes.paintServers();
    for (const painter of [lines, nodes, marks]) painter.paint(scene);
  }

  /** Of a line that stands for several cables, a broken one is meant, or else the busiest. */
  cableAt({ offsetX, offsetY }) {
    const { snapshot } = this;
    const weight = (cable) => (snapshot.states.has(cable) ? Infinity : sum(waysOf(cable).map((way) => 100 * snapshot.queueOf(way) + snapshot.loadOf(way))));
    return this.shapes.lineAt(offsetX, offsetY)?.cables.reduce((best, cable) => (weight(cable) > weight(best) ? cable : best));
  }

  click(event) {
    const fold = this.shapes.boxAt(event.offsetX, event.offsetY)?.node.fold;
    this.choose(fold ? { unfolded: fold.name } : { cable: this.snapshot.graph.cables[this.cableAt(event)]?.name ?? "", link: "", event: "" });
  }

  describe(event) {
    const { snapshot } = this;
    const { graph } = snapshot;
    const node = this.shapes.boxAt(event.offsetX, event.offsetY)?.node;
    if (node?.fold) return `${node.name}: ${node.fold.rows.map((row) => unique([row[0], row.at(-1)]).join(" to ")).join(", ")}\nClick to unfold it.`;
    const dropped = node && snapshot.discards.get(node.name);
    if (node) return dropped ? `${node.name} trimmed or discarded ${framesText(dropped)}` : node.name;
    const cable = this.cableAt(event);
    if (cable === undefined) return null;
    const ways = waysOf(cable).map((way) => `${graph.directionName(way)}: ${snapshot.loadOf(way)}% load, ${count(snapshot.queueOf(way))} queued`);
    return [cableTitle(snapshot, cable), ...ways, "Click to see who is on it."].join("\n");
  }
}
