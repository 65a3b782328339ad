// What a sender's leaf does with the ACKs that come back, and with the probes that it makes of them.
// A TTP link that waits in a fabric queue probes random paths. When one is less crowded, the leaf
// claims it and asks the sender to drain.

// Gives the kind of probe to send, if any, and its route: 0 asks for a random one.
control Acknowledge(inout headers_t hdr, in link_t link, in bit<8> flags, in settings_t settings,
                    in time_us_t now_us, inout Kind probe_kind, inout route_t probe_route) {
    apply {
        bit<32> last_mark;
        link_last_mark.read(last_mark, link.slot);
        bool stamped = is_stamp(hdr.ttp.signature, hdr.ttp.txid);
        bool empty = flags & SENT_ONCE != 0 &&
                     ((stamped && hdr.ttp.txid == last_mark) || (!stamped && hdr.ttp.rxid == last_mark));
        if (empty) {
            link_flags.write(link.slot, flags & ~(CHECKED | SUSPECT) | EMPTY);
            link_emptied_us.write(link.slot, now_us);
        }
        if (settings.routing != Routing.ADAPTIVE) {
            return;
        }

        route_t target;
        link_target.read(target, link.slot);
        if (target != 0 && !empty) {
            hdr.ttp.congestion = hdr.ttp.congestion | Congestion.DRAIN;
        }
        time_us_t interval_us = settings.probe_us;
        if (flags & PLACED != 0) {
            link_held_down.read(probe_route, link.slot);
        }
        if (probe_route != 0) {
            probe_kind = Kind.PROBE;
            interval_us = settings.quiet_us;
        } else if (target != 0) {
            probe_kind = flags & PLACED == 0 ? Kind.CLAIM : Kind.PLAIN;
            probe_route = target;
        } else {
            link_crowding.write(link.slot, hdr.tag.crowding);
            // The controller may have meant a placed link to share, as in an incast.
            if (hdr.tag.crowding == SLOW_CROWDING || (flags & PLACED == 0 && hdr.tag.crowding != 0)) {
                probe_kind = Kind.PROBE;
            }
        }
        if (probe_kind != Kind.PLAIN) {
            time_us_t probed_us;
            link_probed_us.read(probed_us, link.slot);
            if (now_us - probed_us < interval_us) {
                probe_kind = Kind.PLAIN;
            } else {
                link_probed_us.write(link.slot, now_us);
            }
        }
    }
}

control WeighProbe(in tag_t tag, in route_t probed, in link_t link, in bit<8> flags, in settings_t settings,
                   in time_us_t now_us) {
    apply {
        route_t route;
        route_t target;
        bit<8> crowding;
        link_route.read(route, link.slot);
        link_target.read(target, link.slot);
        link_crowding.read(crowding, link.slot);

        if (flags & PLACED != 0) {
            route_t held_down;
            link_held_down.read(held_down, link.slot);
            if (probed == held_down) {
                link_held_down.write(link.slot, 0);
            } else if (held_down == 0 && target == 0 && probed != route && crowding == SLOW_CROWDING &&
                       tag.crowding < SLOW_CROWDING / 2) {
                // A placement yields to a slow cable, which the controller has yet to find.
                link_given_up.write(link.slot, route);
                link_flags.write(link.slot, flags & ~PLACED);
                link_target.write(link.slot, probed);
                link_probed_us.write(link.slot, 0);
            }
        } else if (probed == target) {
            if (tag.crowding > crowding) {
                link_target.write(link.slot, 0);  // another TTP link got there first
            }
        } else if (target == 0 && probed != route && crowding != 0) {
            // When every path has one shared cable, only moves that gain nothing can open a free one.
            // They are rare, so that two TTP links seldom dodge each other at once.
            bit<8> chance;
            random(chance, 0, 255);
            time_us_t moved_us;
            link_moved_us.read(moved_us, link.slot);
            if (tag.crowding < crowding || (tag.crowding == crowding && chance < settings.sideways_chance &&
                                            now_us - moved_us > settings.dwell_us)) {
                link_target.write(link.slot, probed);
                link_probed_us.write(link.slot, 0);
            }
        }
    }
}

// In egress: turns the clone of an ACK into a probe.
control MakeProbe(inout headers_t hdr, in metadata_t meta) {
    apply {
        SwapAddresses.apply(hdr.ethernet);
        hdr.tag.kind = meta.probe_kind;
        hdr.tag.crowding = 0;
        hdr.tag.route = meta.probe_route >> 8;
        events.count(Event.PROBE_SENT);
    }
}
