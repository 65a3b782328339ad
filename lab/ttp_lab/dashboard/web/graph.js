// A fabric's nodes and cables. Cable n has two directions: 2n leaves its end `a`, and 2n + 1 leaves `b`.

const waysOf = (cable) => [2 * cable, 2 * cable + 1];

class Graph {
  constructor({ hosts = [], switches = [], cables = [], servers = [] }) {
    Object.assign(this, { hosts, switches, hostSet: new Set(hosts) });
    this.servers = servers.map((server) => server.map((host) => hosts[host]));
    this.serverOf = new Map(this.servers.flatMap((server) => server.map((host) => [host, server])));
    this.cables = cables.map(([a, aPort, b, bPort, rateBps, bufferFrames]) => ({ a, b, bPort, rateBps, bufferFrames, name: `${a}:${aPort}-${b}:${bPort}` }));
    this.cableNamed = new Map(this.cables.map(({ name }, cable) => [name, cable]));
    this.ports = new Map([...hosts, ...switches].map((name) => [name, []]));
    this.cables.forEach(({ a, b }, cable) => {
      this.ports.get(a).push({ peer: b, direction: 2 * cable });
      this.ports.get(b).push({ peer: a, direction: 2 * cable + 1 });
    });
    // Switches that no known host reaches go on top.
    this.tiers = this.distancesFrom(hosts);
    const top = most([...this.tiers.values()]) + 1;
    for (const name of switches) if (!this.tiers.has(name)) this.tiers.set(name, top);
  }

  /** In cables, from the nearest of these. No path leads through a host. */
  distancesFrom(names) {
    const distances = new Map(names.map((name) => [name, 0]));
    for (const [name, distance] of distances) {
      if (distance && this.hostSet.has(name)) continue;
      for (const { peer } of this.ports.get(name)) if (!distances.has(peer)) distances.set(peer, distance + 1);
    }
    return distances;
  }

  /** The groups that these nodes fall into, when only `neighboursOf(name)` holds them together. */
  partsOf(names, neighboursOf) {
    const left = new Set(names);
    const parts = [];
    for (const first of left) {
      const part = new Set([first]);
      for (const name of part) {
        left.delete(name);
        for (const other of neighboursOf(name)) if (left.has(other)) part.add(other);
      }
      parts.push([...part]);
    }
    return parts;
  }

  /** What such hosts send each other crosses no cable. */
  isInOneServer({ src, dst }) {
    return this.serverOf.get(src)?.includes(dst) ?? false;
  }

  peersOf(name) {
    return this.ports.get(name).map((port) => port.peer);
  }

  /** The sending node, then the receiving one. */
  endsOf(direction) {
    const { a, b } = this.cables[direction >> 1];
    return direction & 1 ? [b, a] : [a, b];
  }

  directionName(direction) {
    return this.endsOf(direction).join(" → ");
  }

  joinsSwitches(direction) {
    return !this.hostSet.has(this.cables[direction >> 1].a);
  }
}
