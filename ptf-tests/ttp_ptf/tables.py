"""What a controller would write to the switch."""

import finsy as fy

from ttp_ptf import layout
from ttp_ptf.layout import packed
from ttp_ptf.program import Port, Replication, Routing

# A test makes an interval "always over" or "never over" by writing one of these, and needs no sleep.
AT_ONCE_US = 0
NEVER_US = 1 << 45
ONE_EPOCH_SHIFT = 47

SETTINGS = {
    "routing": Routing.ADAPTIVE,
    "leaf": layout.LEAF,
    "seed": 1,
    "epoch_shift": ONE_EPOCH_SHIFT,
    "first_path_number": 0,
    "quiet_us": NEVER_US,
    "check_us": NEVER_US,
    "evict_us": NEVER_US,
    "flowlet_gap_us": NEVER_US,
    "sample_us": 0,
    "probe_us": NEVER_US,
    "dwell_us": NEVER_US,
    "sideways_chance": 0,
}
CABLE = {
    "tenant": 0,
    "node": layout.NODE,
    "epoch_shift": ONE_EPOCH_SHIFT,
    "load_per_byte": 0,
    "frame_ps": 0,
    "queued_frames": 4,
    "slowness": 0,
}


class Tables:
    """Starts as `layout` describes. Writes are held back, and go in one batch before the next frame."""

    def __init__(self, client):
        self._client = client
        self._pending = []
        self._installed = set()
        self._settings = dict(SETTINGS)
        self.tenants = {0}

        self.configure()
        self.paths(layout.ROUTES)
        for host in layout.HOSTS:
            self.host(host)
        for port in (*layout.UPLINKS, layout.SENTINEL_PORT):
            self.switch_port(port)
        self._pending += [
            +fy.P4MulticastGroupEntry(Replication.FLOOD_GROUP, replicas=layout.PORTS),
            +fy.P4CloneSessionEntry(Replication.REPORT_SESSION, replicas=[Port.CPU]),
            *(+fy.P4CloneSessionEntry(port, replicas=[port]) for port in layout.UPLINKS),
        ]

    def commit(self):
        if self._pending:
            self._client.write(self._pending)
            self._pending = []

    def configure(self, **settings):
        self._settings |= settings
        action = fy.P4TableAction("configure", **_integers(self._settings))
        self._write(~fy.P4TableEntry("leaf_settings", action=action, is_default_action=True))

    def host(self, host, tenant=0):
        self.locate(host, tenant)
        if host.leaf == layout.LEAF:
            self.tenants.add(tenant)
            self.set(
                "own_hosts", {"mac": host.mac}, "attached", port=host.port, number=host.number, tenant=tenant
            )
            self.set("ingress_ports", {"port": host.port}, "host_port")
            self.cable(host.port, tenant=tenant)

    def locate(self, host, tenant=0):
        place = {"leaf": host.leaf, "port": host.port, "number": host.number}
        self.set("hosts", {"mac": host.mac}, "located", **place, tenant=tenant)

    def switch_port(self, port, on_tree=True):
        self.set("ingress_ports", {"port": port}, "switch_port", on_tree=on_tree)
        self.cable(port)

    def cable(self, port, **changes):
        self.set(
            "egress_ports",
            {"port": port},
            "output",
            to_switch=port not in layout.HOST_PORTS,
            **CABLE | changes,
        )

    def flood_to(self, ports):
        self._write(~fy.P4MulticastGroupEntry(Replication.FLOOD_GROUP, replicas=ports))

    def paths(self, routes, first=10, shared=(), spares=((), ()), list_number=0):
        """The far leaf's list. A path's alternate is the next in it."""
        for index, route in enumerate(routes):
            alternate = routes[(index + 1) % len(routes)]
            self.set(
                "paths", {"index": first + index}, "path", route=packed(route), alternate=packed(alternate)
            )
        sizes = {"count": len(routes), "uplinks": len({route[0] for route in routes})}
        others = {"shared": packed(shared), "spare": packed(spares[0]), "other_spare": packed(spares[1])}
        lanes = {"lanes_first": first, "lanes": len(routes), "list_number": list_number}
        self.set("leaves", {"leaf": layout.FAR_LEAF}, "path_list", first=first, **sizes, **others, **lanes)

    def place(self, src, dst, vc, route):
        self.set("placements", {"src": src.mac, "dst": dst.mac, "vc": vc}, "place", route=packed(route))

    def unplace(self, src, dst, vc):
        self.delete("placements", {"src": src.mac, "dst": dst.mac, "vc": vc})

    def ramp(self, port, low, high, trim=0):
        self.set("thresholds", {"port": port}, "ramp", low_frames=low, high_frames=high, trim_frames=trim)

    def allow(self, meter, index, burst):
        """Lets `burst` packets or bytes through, and then one a second."""
        config = fy.P4MeterConfig(cir=1, cburst=burst, pir=1, pburst=burst)
        self._write(~fy.P4MeterEntry(meter, index=int(index), config=config))

    def set(self, table, key, action, **params):
        entry = fy.P4TableEntry(
            table, match=fy.P4TableMatch(**key), action=fy.P4TableAction(action, **_integers(params))
        )
        name = (table, *key.values())
        self._write(~entry if name in self._installed else +entry)
        self._installed.add(name)

    def delete(self, table, key):
        self._installed.remove((table, *key.values()))
        self._write(-fy.P4TableEntry(table, match=fy.P4TableMatch(**key)))

    def _write(self, update):
        self._pending.append(update)


def _integers(values):
    return {name: int(value) for name, value in values.items()}
