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
control Bridging(inout headers_t hdr, inout standard_metadata_t std, in arrival_t arrival, in port_t in_port,
                 inout ends_t ends) {
    mac_t near;
    mac_t far;
    bit<2> colour;

    meter(TENANTS, MeterType.bytes) tenant_rate;

    action attached(port_t port, bit<16> number, tenant_t tenant) {
        ends.near_port = port;
        ends.near_number = number;
        ends.near_tenant = tenant;
    }

    action located(bit<16> leaf, port_t port, bit<16> number, tenant_t tenant) {
        ends.far_leaf = leaf;
        ends.far_port = port;
        ends.far_number = number;
        ends.far_tenant = tenant;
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
        if (arrival.from_host) {
            near = hdr.ethernet.src;
            far = hdr.ethernet.dst;
        } else {
            near = hdr.ethernet.dst;
            far = hdr.ethernet.src;
        }
        own_hosts.apply();
        hosts.apply();

        if (arrival.from_host) {
            if (ends.near_port != in_port || far == Mac.CONTROLLER ||
                (far == Mac.CONTROLLER_NODE && hdr.ttp.isValid() && hdr.ttp.opcode == Opcode.NACK_NOLINK)) {
                LimitPunts.apply(in_port, std);
                if (ends.near_port != in_port) {
                    drops.count(Drop.UNKNOWN_SOURCE);
                }
                SendToController.apply(hdr, std, Punt.UNKNOWN_HOST, in_port);
            }
            if (ends.near_tenant != 0) {
                tenant_rate.execute_meter((bit<32>) ends.near_tenant, colour);
                if (colour != V1MODEL_METER_COLOR_GREEN) {
                    Discard.apply(std, Drop.TENANT_RATE);
                }
            }
            if (ends.far_port == 0) {
                PushTag.apply(hdr, Kind.FLOOD);
                hdr.tag.load = ends.near_tenant;
                hdr.tag.route = (route_t) FLOOD_HOPS;
                Flood.apply(std);
            }
        } else if (ends.near_port == 0) {
            Discard.apply(std, Drop.UNKNOWN_HOST);
        }
        // A leaf may not have heard of a new sender yet; the sender's own leaf has checked its tenant.
        if (ends.far_port != 0 && ends.near_tenant != ends.far_tenant) {
            Discard.apply(std, Drop.OTHER_TENANT);
        }
    }
}
