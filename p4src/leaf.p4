// A unicast frame at its first leaf or its last. Gives the port that it leaves by.
control Leaf(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std,
             in arrival_t arrival, in ends_t ends, out port_t out_port) {
    settings_t settings = { 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 };
    time_us_t now_us = std.ingress_global_timestamp;
    link_t link = { false, 0 };
    history_t history = { 0, 0, false, false };
    candidates_t candidates = { 0, 0 };
    route_t route = 0;
    Kind probe_kind = Kind.PLAIN;
    Draw draw = Draw.HASH;

    action configure(bit<8> routing, bit<16> leaf, bit<32> seed, bit<8> epoch_shift, time_us_t quiet_us,
                     time_us_t evict_us, time_us_t flowlet_gap_us, time_us_t sample_us,
                     time_us_t probe_us, time_us_t dwell_us, bit<8> sideways_chance) {
        settings = { routing, leaf, seed, epoch_shift, quiet_us, evict_us, flowlet_gap_us, sample_us,
                     probe_us, dwell_us, sideways_chance };
    }

    table leaf_settings {
        actions = { configure; NoAction; }
        default_action = NoAction;
    }

    apply {
        out_port = 0;
        leaf_settings.apply();
        if (hdr.ttp.isValid()) {
            FindLink.apply(hdr.ttp, ends, settings, now_us, link);
        }
        bool crosses = arrival.from_host && ends.far_leaf != settings.leaf;
        bool steered = false;
        bool needs_path = false;

        if (arrival.from_host) {
            Enter.apply(hdr, link, route);
            if (hdr.tag.kind == Kind.DATA && link.tracked) {
                Recall.apply(hdr.ttp, link, settings, now_us, history);
                steered = crosses && settings.routing == Routing.ADAPTIVE;
            }
            needs_path = crosses && route == 0;
            if (steered) {
                needs_path = history.route == 0 || history.rested;
                draw = history.flags & INHERITED != 0 ? Draw.HASH : Draw.IN_TURN;
            } else if (hdr.tag.kind == Kind.PROBE) {
                StartCheck.apply(std, link, settings, crosses, route, needs_path);
                draw = Draw.RANDOM;
            } else if (settings.routing == Routing.FLOWLET) {
                draw = Draw.FLOWLET;
            } else if (settings.routing == Routing.SPRAY ||
                       (settings.routing == Routing.ADAPTIVE && hdr.ttp.isValid() &&
                        hdr.tag.kind == Kind.PLAIN)) {
                draw = Draw.RANDOM;  // so a repeated OPEN or CLOSE gets round a dead cable
            }
        } else {
            Arrive.apply(hdr, meta, std, link, settings, probe_kind, route);
            needs_path = probe_kind != Kind.PLAIN && route == 0;
            draw = Draw.RANDOM;
        }

        // BMv2 applies a table in one place only, so all who need a path meet here.
        if (needs_path) {
            Paths.apply(hdr, std, ends, settings, draw, candidates);
            route = hdr.tag.kind == Kind.PROBE ? avoiding(route, candidates) : candidates.route;
        }

        if (hdr.tag.kind == Kind.DATA && link.tracked && arrival.from_host) {
            bool placed = false;
            if (steered) {
                Steer.apply(hdr, link, history, candidates, settings, now_us, route, placed);
                hdr.tag.fence = (bit<1>) (history.flags & FENCING != 0);
            }
            Remember.apply(hdr.ttp, link, history, route, placed, now_us);
            IntSource.apply(hdr, std, link, settings, route != history.route || history.flags & NUMBERED == 0);
        } else if (probe_kind != Kind.PLAIN && route != 0) {
            meta.probe_kind = probe_kind;
            meta.probe_route = route;
            clone_preserving_field_list(CloneType.I2E, (bit<32>) route[7:0], FOR_PROBE);
        }

        if (crosses) {
            if (route == 0) {
                Discard.apply(std, Drop.NO_PATH);
            }
            hdr.tag.route = route;
            Follow.apply(hdr.tag, 0, out_port);
        } else {
            out_port = arrival.from_host ? ends.far_port : ends.near_port;
            if (out_port == meta.in_port) {
                Discard.apply(std, Drop.SAME_PORT);
            }
            Deliver.apply(hdr, meta, out_port, arrival.from_host ? ends.near_number : ends.far_number,
                          link.tracked);
        }
    }
}
