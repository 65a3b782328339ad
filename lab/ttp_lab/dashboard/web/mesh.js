// Where the nodes of a fabric without tiers are drawn, such as a ring or a torus. See tiers.js for what a layout is.

/** On an ellipse no cable passes through a third switch, but only a few can be told apart there. */
const MOST_ON_AN_ELLIPSE = 16;
const MOST_PAIR_VISITS = 20_000_000;
const HOST_ANGLE = 0.75;

/** Cables within a tier would lie along its row, on top of each other. */
function isMesh(graph) {
  const inner = graph.cables.filter(({ a }) => !graph.hostSet.has(a));
  return inner.filter(({ a, b }) => graph.tiers.get(a) === graph.tiers.get(b)).length > inner.length / 10;
}

class Mesh {
  folds = [];

  constructor(graph) {
    this.graph = graph;
    const { switches } = graph;
    const isSmall = switches.length <= MOST_ON_AN_ELLIPSE;
    const points = isSmall ? this.onEllipse(this.ringOrder()) : this.spreadOut(this.onEllipse(switches));
    const room = isSmall ? 0.2 : 0.7 / Math.sqrt(switches.length);
    this.nodeOf = new Map([...points].map(([name, [x, y]]) => [name, { name, x: 0.5 + 0.38 * x, y: 0.5 + 0.42 * y, room }]));
    for (const [leaf, hosts] of Map.groupBy(graph.hosts, (host) => graph.peersOf(host)[0])) this.placeHosts(hosts, this.nodeOf.get(leaf));
  }

  layOut() {
    return { nodeOf: this.nodeOf, isMesh: true };
  }

  /** Each is a point from -1 to 1. */
  onEllipse(order) {
    const angleOf = (index) => (2 * Math.PI * (index + 0.25)) / order.length;
    return new Map(order.map((name, index) => [name, [Math.sin(angleOf(index)), -Math.cos(angleOf(index))]]));
  }

  /** Turns stretches of the ring round for as long as that shortens the cables. */
  ringOrder() {
    const { switches, cables, hostSet } = this.graph;
    const lengthOf = (order) => {
      const apart = cables.filter(({ a }) => !hostSet.has(a)).map(({ a, b }) => Math.abs(order.indexOf(a) - order.indexOf(b)));
      return sum(apart.map((places) => Math.min(places, order.length - places)));
    };
    for (let order = switches; ; ) {
      const turned = order.flatMap((_, from) => order.slice(from).map((_, n) => order.toSpliced(from, n + 1, ...order.slice(from, from + n + 1).reverse())));
      const length = lengthOf(order);
      const shorter = turned.find((each) => lengthOf(each) < length);
      if (!shorter) return order;
      order = shorter;
    }
  }

  /** Stress majorization: moves each switch to where its distances to the others best match those in cables. */
  spreadOut(start) {
    const names = [...start.keys()];
    const points = [...start.values()];
    const hops = names.map((name) => this.graph.distancesFrom([name])).map((distances) => names.map((other) => distances.get(other) ?? 3));
    for (let round = 0; round < clamp(MOST_PAIR_VISITS / names.length ** 2, 1, 200); round++) {
      points.forEach((point, n) => {
        let [x, y, weights] = [0, 0, 0];
        points.forEach((other, m) => {
          if (m === n) return;
          const [dx, dy, weight] = [point[0] - other[0], point[1] - other[1], 1 / hops[n][m] ** 2];
          const stretch = hops[n][m] / (Math.sqrt(dx * dx + dy * dy) || 1);
          x += weight * (other[0] + dx * stretch);
          y += weight * (other[1] + dy * stretch);
          weights += weight;
        });
        points[n] = [x / weights, y / weights];
      });
    }
    const scaled = [0, 1].map((axis) => {
      const values = points.map((point) => point[axis]);
      const [least, greatest] = [Math.min(...values), Math.max(...values)];
      return values.map((value) => (2 * (value - least)) / (greatest - least || 1) - 1);
    });
    return new Map(names.map((name, n) => [name, [scaled[0][n], scaled[1][n]]]));
  }

  /** In a fan that points away from the middle. */
  placeHosts(hosts, { x, y, room }) {
    const apart = Math.min(HOST_ANGLE, Math.PI / hosts.length);
    hosts.forEach((name, index) => {
      const angle = Math.atan2(y - 0.5, x - 0.5) + (index - (hosts.length - 1) / 2) * apart;
      this.nodeOf.set(name, { name, x, y, room: (room * apart) / 4, reach: room, outward: [Math.cos(angle), Math.sin(angle)] });
    });
  }
}
