// Floods follow the controller's tree, and carry their tenant.
control Flood(inout standard_metadata_t std) {
    apply {
        std.mcast_grp = Replication.FLOOD_GROUP;
        finish();
    }
}

control FloodTransit(inout headers_t hdr, inout standard_metadata_t std, in arrival_t arrival) {
    apply {
        // Switches hear of a new tree at different times; the hop count ends any loop in between.
        if (!arrival.on_tree || hdr.tag.route == 0) {
            Discard.apply(std, Drop.OFF_TREE);
        }
        hdr.tag.route = hdr.tag.route - 1;
        Flood.apply(std);
    }
}

// Finds a frame's two hosts, at its first leaf and at its last. What leaves here is known unicast.
control Bridging(inout headers_t hdr, in metadata_t meta, inout standard_metadata_t std,
                 in arrival_t arrival, out ends_t ends) {
    mac_t near = arrival.from_host ? hdr.ethernet.src : hdr.ethernet.dst;
    mac_t far = arrival.from_host ? hdr.ethernet.dst : hdr.ethernet.src;
    tenant_t near_tenant = 0;
    tenant_t far_tenant = 0;
    bit<2> colour;

    meter(TENANTS, MeterType.bytes) tenant_rate;

    action attached(port_t port, bit<16> number, tenant_t tenant) {
        ends.near_port = port;
        ends.near_number = number;
        near_tenant = tenant;
    }

    action located(bit<16> leaf, port_t port, bit<16> number, tenant_t tenant) {
        ends.far_leaf = leaf;
        ends.far_port = port;
        ends.far_number = number;
        far_tenant = tenant;
    }

    table own_hosts {
        key = { near: exact @name("mac") @format(MAC_ADDRESS); }
        actions = { attached; @defaultonly NoAction; }
        const default_action = NoAction;
        size = OWN_HOSTS;
    }

    table hosts {
        key = { far: exact @name("mac") @format(MAC_ADDRESS); }
        actions = { located; @defaultonly NoAction; }
        const default_action = NoAction;
        size = HOSTS;
    }

    apply {
        ends = { 0, 0, 0, 0, 0 };  // no port has the number 0
        own_hosts.apply();
        hosts.apply();

        if (arrival.from_host) {
            if (ends.near_port != meta.in_port || far == Mac.CONTROLLER ||
                (far == Mac.CONTROLLER_NODE && hdr.ttp.isValid() && hdr.ttp.opcode == Opcode.NACK_NOLINK)) {
                LimitPunts.apply(meta, std);
                if (ends.near_port != meta.in_port) {
                    drops.count(Drop.UNKNOWN_SOURCE);
                }
                SendToController.apply(hdr, std, Punt.UNKNOWN_HOST, meta.in_port);
            }
            if (near_tenant != 0) {
                tenant_rate.execute_meter((bit<32>) near_tenant, colour);
                if (colour != V1MODEL_METER_COLOR_GREEN) {
                    Discard.apply(std, Drop.TENANT_RATE);
                }
            }
            if (ends.far_port == 0) {
                PushTag.apply(hdr, Kind.FLOOD);
                hdr.tag.load = near_tenant;
                hdr.tag.route = (route_t) FLOOD_HOPS;
                Flood.apply(std);
            }
        } else if (ends.near_port == 0) {
            Discard.apply(std, Drop.UNKNOWN_HOST);
        }
        // A leaf may not have heard of a new sender yet; the sender's own leaf has checked its tenant.
        if (ends.far_port != 0 && near_tenant != far_tenant) {
            Discard.apply(std, Drop.OTHER_TENANT);
        }
    }
}
