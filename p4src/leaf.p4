// A unicast frame at its first leaf or its last. Gives the port that it leaves by.
control Leaf(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std,
             in arrival_t arrival, in ends_t ends, out port_t out_port) {
    settings_t settings = { 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 };
    time_us_t now_us = meta.now_us;
    link_t link = { false, 0 };
    history_t history = { 0, 0, false };
    draw_t draw = { false, (bit<8>) Routing.SPRAY, false, false };
    candidates_t candidates = { 0, 0, 0, 0, 0, 0 };
    route_t route = 0;
    Kind probe_kind = Kind.PLAIN;
    bool sampled = false;
    bool placed = false;

    action configure(bit<8> routing, bit<16> leaf, bit<32> seed, bit<8> epoch_shift,
                     path_number_t first_path_number, time_us_t quiet_us, time_us_t check_us,
                     time_us_t evict_us, time_us_t flowlet_gap_us, time_us_t sample_us,
                     time_us_t probe_us, time_us_t dwell_us, bit<8> sideways_chance) {
        settings = { routing, leaf, seed, epoch_shift, first_path_number, quiet_us, check_us, evict_us,
                     flowlet_gap_us, sample_us, probe_us, dwell_us, sideways_chance };
    }

    table leaf_settings {
        actions = { configure; NoAction; }
        default_action = NoAction;
    }

    apply {
        out_port = 0;
        leaf_settings.apply();
        bool crosses = arrival.from_host && ends.far_leaf != settings.leaf;
        bool adaptive = settings.routing == Routing.ADAPTIVE;
        bool spread = adaptive && is_on_lane(hdr);
        if (hdr.ttp.isValid() && ends.far_number != 0) {  // hosts count from 1
            // Within one leaf, an ACK takes its feedback from the slot of its PAYLOAD.
            bool swap = arrival.from_host && !crosses && hdr.ttp.opcode == Opcode.ACK;
            bit<32> hosts = swap ? ends.far_number ++ ends.near_number : ends.near_number ++ ends.far_number;
            FindLink.apply(hosts ++ (spread ? lanes_vc(hdr.ttp.vc) : hdr.ttp.vc), settings, now_us, link);
        }
        bool steered = crosses && link.tracked && adaptive;

        if (!arrival.from_host) {
            Arrive.apply(hdr, meta, std, link, settings, spread, probe_kind, route);
            draw.wanted = probe_kind != Kind.PLAIN && route == 0;
        } else {
            Enter.apply(hdr, link, route);
            if (hdr.tag.kind == Kind.PROBE) {
                StartCheck.apply(hdr, meta, std, link, settings, steered, route, draw.wanted);
            } else if (spread) {
                draw = { crosses, settings.routing, false, true };
            } else {
                if (hdr.tag.kind == Kind.DATA && link.tracked) {
                    Recall.apply(link, settings, now_us, history);
                }
                draw = { crosses && route == 0, settings.routing, false, false };
                if (draw.wanted && adaptive) {
                    Adaptive.apply(hdr, link, history, draw);
                }
            }
        }

        // BMv2 applies a table in one place only, so all who need a path meet here.
        if (draw.wanted) {
            bit<16> number;
            Draw.apply(hdr, settings, now_us, draw, number);
            Paths.apply(ends.far_leaf, number, draw, candidates);
            if (hdr.tag.kind == Kind.PROBE) {
                ChooseOtherPath.apply(hdr, meta, candidates, route);
            } else {
                route = candidates.route;
            }
            if (hdr.tag.kind == Kind.PLAIN && hdr.ttp.isValid() && adaptive) {
                OfferLanes.apply(hdr.ttp, candidates.lanes);
            }
        }

        if (spread) {
            if (crosses && hdr.tag.kind != Kind.REPLY) {
                AskForFence.apply(hdr, candidates.list_number);
            }
            sampled = hdr.tag.kind == Kind.DATA && link.tracked && arrival.from_host;
        } else if (hdr.tag.kind == Kind.DATA && link.tracked && arrival.from_host) {
            bool goes_back;
            if (steered) {
                Steer.apply(hdr, link, history, candidates, settings, now_us, route, placed);
                NumberPath.apply(hdr, link);
            }
            Remember.apply(hdr.ttp, link, history, route, placed, now_us, goes_back);
            if (goes_back && steered) {
                CheckAgain.apply(hdr, meta, TRY_RANDOM);
            }
            sampled = true;
        } else if (probe_kind != Kind.PLAIN && route != 0) {
            meta.probe_kind = probe_kind;
            meta.probe_route = route;
            clone_preserving_field_list(CloneType.I2E, (bit<32>) route[7:0], FOR_PROBE);
        }
        if (sampled) {
            bool new_path = !spread && ((placed && route != history.route) || history.flags & KNOWS_IDS == 0);
            IntSource.apply(hdr, std, link, settings, new_path);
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
            Deliver.apply(hdr, meta, link);
        }
    }
}
