// A unicast frame at its first leaf or its last. Gives the port that it leaves by.
control Leaf(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std,
             in arrival_t arrival) {
    action configure(bit<8> routing, bit<16> leaf, bit<32> seed, bit<8> epoch_shift,
                     path_number_t first_path_number, time_us_t quiet_us, time_us_t check_us,
                     time_us_t evict_us, time_us_t flowlet_gap_us, time_us_t sample_us,
                     time_us_t probe_us, time_us_t dwell_us, bit<8> sideways_chance) {
        meta.settings = { routing, leaf, seed, epoch_shift, first_path_number, quiet_us, check_us, evict_us,
                          flowlet_gap_us, sample_us, probe_us, dwell_us, sideways_chance };
    }

    table leaf_settings {
        actions = { configure; NoAction; }
        default_action = NoAction;
    }

    apply {
        leaf_settings.apply();
        bool crosses = arrival.from_host && meta.ends.far_leaf != meta.settings.leaf;
        bool adaptive = meta.settings.routing == Routing.ADAPTIVE;
        bool on_lane = is_on_lane(hdr.ttp.on_lane, hdr.ttp.signature);
        bool spread = hdr.ttp.isValid() && on_lane && adaptive;
        if (hdr.ttp.isValid() && meta.ends.far_number != 0) {
            if (arrival.from_host && !crosses && hdr.ttp.opcode == Opcode.ACK) {
                // Within one leaf, an ACK takes its feedback from the slot of its PAYLOAD.
                bit<16> receiver = meta.ends.near_number;
                meta.ends.near_number = meta.ends.far_number;
                meta.ends.far_number = receiver;
            }
            FindLink.apply(meta.ends.near_number ++ meta.ends.far_number ++ slot_vc(hdr.ttp.vc, spread),
                           meta.settings, meta.now_us, meta.link);
        }
        bool steered = crosses && meta.link.tracked && adaptive;

        if (!arrival.from_host) {
            Arrive.apply(hdr, meta, std, spread);
        } else {
            Enter.apply(hdr, meta.link, meta.route);
            if (spread) {
                meta.draw.wanted = crosses;
                Spread.apply(hdr, meta.settings, meta.draw);
            } else if (hdr.tag.kind == Kind.PROBE) {
                StartCheck.apply(hdr, meta, std, steered);
            } else {
                meta.draw.wanted = crosses && meta.route == 0;
                meta.draw.routing = meta.settings.routing;
                if (hdr.tag.kind == Kind.DATA && meta.link.tracked) {
                    Recall.apply(meta.link, meta.settings, meta.now_us, meta.history);
                }
                if (meta.draw.wanted && adaptive) {
                    Adaptive.apply(hdr, meta.link, meta.history, meta.draw);
                }
            }
        }

        // BMv2 applies a table in one place only, so all who need a path meet here.
        if (meta.draw.wanted) {
            if (!meta.draw.for_lane) {
                Draw.apply(hdr, meta.settings, meta.now_us, meta.draw);
            }
            Paths.apply(meta.ends.far_leaf, meta.draw, meta.candidates);
            if (spread && hdr.tag.kind != Kind.REPLY) {
                meta.route = meta.candidates.route;
                meta.path_number = meta.candidates.list_number;
                AskForFence.apply(hdr, meta.path_number);
            } else if (hdr.tag.kind == Kind.PROBE) {
                ChooseOtherPath.apply(hdr, meta);
            } else {
                meta.route = meta.candidates.route;
            }
            if (hdr.tag.kind == Kind.PLAIN && hdr.ttp.isValid() && adaptive) {
                OfferLanes.apply(hdr.ttp, meta.candidates.lanes);
            }
        }

        if (hdr.tag.kind == Kind.DATA && meta.link.tracked && arrival.from_host) {
            if (!spread) {
                bool goes_back;
                if (steered) {
                    Steer.apply(hdr, meta.link, meta.history, meta.candidates, meta.settings, meta.now_us,
                                meta.route, meta.placed);
                    NumberPath.apply(hdr, meta.link, meta.path_number);
                }
                Remember.apply(hdr.ttp, meta.link, meta.history, meta.route, meta.placed, meta.now_us, goes_back);
                if (goes_back && steered) {
                    CheckAgain.apply(hdr, meta, TRY_RANDOM);
                }
            }
            bool new_path = !spread && ((meta.placed && meta.route != meta.history.route) ||
                                        meta.history.flags & KNOWS_IDS == 0);
            IntSource.apply(hdr, std, meta.link, meta.settings, meta.path_number, new_path);
        } else if (meta.probe_kind != Kind.PLAIN && !arrival.from_host && meta.route != 0) {
            meta.probe_route = meta.route;
            clone_preserving_field_list(CloneType.I2E, (bit<32>) meta.route[7:0], FOR_PROBE);
        }

        if (!crosses) {
            Deliver.apply(hdr, meta, std, arrival);
        } else if (meta.route == 0) {
            Discard.apply(std, Drop.NO_PATH);
        } else {
            Follow.apply(hdr.tag, meta.route, 0, meta.out_port);
        }
    }
}
