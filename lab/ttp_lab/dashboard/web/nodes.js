// Painting the hosts and their servers, the switches, and the folds that stand for many.

class NodePainter {
  constructor(shapes, snapshot, colours) {
    Object.assign(this, { shapes, snapshot, colours, context: shapes.context });
  }

  /** They lie under the cables. */
  paintServers() {
    const { context, shapes, colours } = this;
    for (const server of shapes.layout.isMesh ? [] : shapes.graph.servers) {
      const [first, last] = [server[0], server.at(-1)].map((host) => shapes.boxOf(host));
      if (first.node.fold) continue;
      const margin = Math.min(16, 0.42 * first.node.room * shapes.view.zoom * shapes.width);
      Object.assign(context, { fillStyle: colours.page, strokeStyle: colours.quiet, lineWidth: 0.7 });
      this.outline({ x: (first.x + last.x) / 2, y: first.y + 7, halfWidth: (last.x - first.x) / 2 + margin, halfHeight: 17 }, 3);
    }
  }

  paint({ colouring, link }) {
    const { context, shapes, snapshot, colours } = this;
    const sending = colouring === "traffic" ? snapshot.sending : [];
    this.groupAt = new Map(sending.flatMap(({ src, dst, group }) => [[src, group], [dst, group]]));
    this.receivers = new Set(sending.map((each) => each.dst));
    for (const box of shapes.boxes.values()) {
      if (!shapes.isInView(box)) continue;
      Object.assign(context, { lineWidth: 1, strokeStyle: colours.quiet, fillStyle: colours.card });
      if (snapshot.discards.has(box.node.name)) Object.assign(context, { lineWidth: 2, strokeStyle: colours.drop });
      if (box.isHost) this.paintHost(box);
      else if (box.node.fold) this.paintFold(box);
      else this.outline(box, box.label ? 4 : 1);
      context.fillStyle = box.isHost && !this.groupAt.has(box.node.name) ? colours.quiet : colours.ink;
      if (box.label) context.fillText(box.label.text, box.label.x, box.label.y + 0.5);
      else if (box.isHost && [link?.src, link?.dst].includes(box.node.name)) context.fillText(box.node.name, box.x, box.y + 15);
    }
  }

  outline({ x, y, halfWidth, halfHeight }, radius) {
    const { context } = this;
    context.beginPath();
    context.roundRect(x - halfWidth, y - halfHeight, 2 * halfWidth, 2 * halfHeight, radius);
    context.fill();
    context.stroke();
  }

  paintHost(box) {
    const colour = this.colours.groups[this.groupAt.get(box.node.name)];
    if (colour) Object.assign(this.context, { strokeStyle: colour, fillStyle: colour });
    if (this.receivers.has(box.node.name)) this.outline({ ...box, halfWidth: 1.3 * box.halfWidth, halfHeight: 1.3 * box.halfHeight }, 0);
    else this.outline(box, box.halfWidth);
  }

  /** A row of cells for each tier in it. A cell has the load of its node's busiest cable to the tier below, or a host's own. */
  paintFold(box) {
    const { context, snapshot, colours } = this;
    const { graph } = snapshot;
    const { rows } = box.node.fold;
    this.outline(box, 4);
    const [left, width] = [box.x - box.halfWidth + 3, 2 * box.halfWidth - 6];
    const [top, apart] = [box.y - box.halfHeight + 20, (2 * box.halfHeight - 23 - FOLD_ROW_HEIGHT) / Math.max(1, rows.length - 1)];
    rows.toReversed().forEach((row, level) =>
      row.forEach((name, index) => {
        const ports = graph.ports.get(name).filter(({ peer }) => graph.tiers.get(peer) < (graph.tiers.get(name) || 2));
        const percent = most(ports.flatMap(({ direction }) => waysOf(direction >> 1)).map((direction) => snapshot.loadOf(direction)));
        const cell = width / row.length;
        context.fillStyle = percent > 1 ? colours.load(percent / 100) : colours.line;
        context.fillRect(left + index * cell, top + level * apart, cell > 3 ? cell - 1 : cell + 0.5, FOLD_ROW_HEIGHT);
      }),
    );
  }
}
