// Where the nodes of a fabric with tiers are drawn: each in its tier, near what lies below it.
//
// A layout gives `nodeOf` each name. A node's x and y run from 0 to 1, and `room` is the width that it may take.

const MOST_UNFOLDED_HOSTS = 128;
const FOLD_WIDTH = 1.4;
const HOSTS_A_WIDTH = 6;

class Tiers {
  constructor(graph) {
    this.graph = graph;
    this.serverOf = graph.serverOf;
    this.rows = this.orderedRows();
    this.hasCrossedHosts = this.serverOf.size > 0 || graph.hosts.some((host) => graph.ports.get(host).length > 1);
    /** Pods, and above them groups of the switches that join pods. Only a large fabric has any. */
    [this.pods, this.crowns] = graph.hosts.length > MOST_UNFOLDED_HOSTS && this.rows.length > 2 ? this.findFolds() : [[], []];
    this.folds = [...this.pods, ...this.crowns];
  }

  orderedRows() {
    const { graph } = this;
    const order = new Map(graph.switches.map((name, index) => [name, index]));
    const byTier = Map.groupBy([...graph.hosts, ...graph.switches], (name) => graph.tiers.get(name));
    const xs = new Map();
    const placeOf = (name) => {
      if (graph.hostSet.has(name)) {
        const [{ peer, direction }] = graph.ports.get(name);
        return this.serverOf.size ? 0 : 256 * order.get(peer) + graph.cables[direction >> 1].bPort;
      }
      const below = graph.peersOf(name).filter((peer) => xs.has(peer));
      return below.length ? sum(below.map((peer) => xs.get(peer))) / below.length : 0.5;
    };
    return Array.from({ length: most([...byTier.keys()]) + 1 }, (_, tier) => {
      const row = byTier.get(tier) ?? [];
      // Rounding lets the switches of a pod, or all cores, tie and so keep their own order.
      const places = new Map(row.map((name) => [name, Math.round(1e6 * placeOf(name))]));
      row.sort((one, other) => places.get(one) - places.get(other));
      row.forEach((name, index) => xs.set(name, (index + 0.5) / row.length));
      return row;
    });
  }

  findFolds() {
    const { graph } = this;
    const top = Math.min(3, this.rows.length - 1);
    const isAbove = (name) => graph.tiers.get(name) >= top;
    const pods = graph.partsOf(this.rows.slice(0, top).flat(), (name) => [...graph.peersOf(name), ...(this.serverOf.get(name) ?? [])]);
    const upper = graph.partsOf(this.rows.slice(top - 1).flat(), (name) => graph.peersOf(name).filter((peer) => isAbove(name) || isAbove(peer)));
    const crowns = upper.map((part) => part.filter(isAbove)).filter((part) => part.length);
    const order = new Map(this.rows.flat().map((name, index) => [name, index]));
    const foldOf = (names, number) => {
      const rows = [...Map.groupBy(names.toSorted((one, other) => order.get(one) - order.get(other)), (name) => graph.tiers.get(name)).values()];
      const switches = rows.flat().filter((name) => !graph.hostSet.has(name));
      const name = switches.length === 1 ? switches[0] : isAbove(switches[0]) ? `${switches[0]} +${switches.length - 1}` : `pod ${number}`;
      return { name, rows, members: new Set(names) };
    };
    return [pods.map(foldOf), crowns.map(foldOf)];
  }

  /** Hosts lie close under their leaves, and pods are low, which leaves room for the cables that routing chooses. */
  yOf(name) {
    const tier = this.graph.tiers.get(name);
    const depth = 1 - (tier - 1) / Math.max(1, this.rows.length - 2);
    return tier === 0 ? 1 : (this.hasCrossedHosts ? 0.58 : 0.8) * (this.folds.length ? depth ** 0.4 : depth);
  }

  /** `isOpen(fold)` says which are not to be folded. */
  layOut(isOpen) {
    const nodeOf = new Map();
    const bands = this.folds.length ? [this.pods, this.crowns] : [[{ rows: this.rows }]];
    for (const band of bands) {
      const isFolded = band.map((fold) => Boolean(fold.name) && !isOpen(fold));
      const rowWidth = (row) => row.length / (this.graph.hostSet.has(row[0]) ? HOSTS_A_WIDTH : 1);
      const widths = band.map(({ rows }, n) => Math.max(FOLD_WIDTH, isFolded[n] ? 0 : most(rows.map(rowWidth))));
      let left = 0;
      band.forEach((fold, n) => {
        const width = widths[n] / sum(widths);
        if (isFolded[n]) this.placeFold(fold, left, width, nodeOf);
        else for (const row of fold.rows) this.placeRow(row, left, width, nodeOf);
        left += width;
      });
    }
    return { nodeOf, isMesh: false };
  }

  placeFold(fold, left, width, nodeOf) {
    const node = { name: fold.name, fold, x: left + width / 2, y: this.yOf(fold.rows.at(-1)[0]), bottom: this.yOf(fold.rows[0][0]), room: width };
    for (const name of fold.members) nodeOf.set(name, node);
  }

  placeRow(row, left, width, nodeOf) {
    const room = width / row.length;
    row.forEach((name, index) => nodeOf.set(name, { name, x: left + (index + 0.5) * room, y: this.yOf(name), room, rail: this.railOf(name) }));
  }

  /** Of a leaf whose hosts all have the same place in their servers. */
  railOf(name) {
    if (!this.serverOf.size || this.graph.tiers.get(name) !== 1) return undefined;
    const hosts = this.graph.peersOf(name).filter((peer) => this.graph.hostSet.has(peer));
    const places = unique(hosts.map((host) => this.serverOf.get(host)?.indexOf(host)));
    return places.length === 1 ? places[0] : undefined;
  }
}
