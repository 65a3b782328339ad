// Keeps each TTP link on one path, and changes the path only when that cannot reorder anything: when
// its last PAYLOAD has been acknowledged, or after a silence that no frame can outlast.

const bit<32> LARGEST_WINDOW = 0x10000;

// What a PAYLOAD finds in its link's slot.
struct history_t {
    bit<8>  flags;
    route_t route;
    bool    replay;
    bool    rested;
}

control Recall(in ttp_t ttp, in link_t link, in settings_t settings, in time_us_t now_us,
               out history_t history) {
    apply {
        bit<32> newest_id;
        time_us_t sent_us;
        link_flags.read(history.flags, link.slot);
        link_route.read(history.route, link.slot);
        link_newest_id.read(newest_id, link.slot);
        link_sent_us.read(sent_us, link.slot);
        history.rested = history.flags & INHERITED == 0 && now_us - sent_us > settings.quiet_us;
        if (history.flags & NUMBERED != 0) {
            history.replay = newest_id - ttp.txid < 0x80000000;
        } else {
            // An OPEN with frames in flight may have been a duplicate, if the ids go on where they were.
            history.replay = history.flags & (EMPTY | INHERITED) == 0 && !history.rested &&
                             newest_id - ttp.txid < LARGEST_WINDOW;
        }
    }
}

control Remember(in ttp_t ttp, in link_t link, in history_t history, in route_t route, in bool placed,
                 in time_us_t now_us) {
    apply {
        bool once = !history.replay && history.flags & INHERITED == 0;
        bit<8> kept = history.flags & (CHECKED | FENCING);
        if (route != history.route) {
            TakeRoute.apply(link, route, now_us);
            kept = kept & ~CHECKED;
        }
        link_flags.write(link.slot, kept | NUMBERED | (once ? SENT_ONCE : 0) | (placed ? PLACED : 0));
        link_sent_us.write(link.slot, now_us);
        if (!history.replay) {
            link_newest_id.write(link.slot, ttp.txid);
        }
    }
}

control Steer(in headers_t hdr, in link_t link, in history_t history, in candidates_t candidates,
              in settings_t settings, in time_us_t now_us, out route_t route, out bool placed) {
    route_t placement = 0;

    action place(@name("route") route_t placed_route) {
        placement = placed_route;
    }

    table placements {
        key = {
            hdr.ethernet.src: exact @name("src");
            hdr.ethernet.dst: exact @name("dst");
            hdr.ttp.vc:       exact @name("vc");
        }
        actions = { place; @defaultonly NoAction; }
        const default_action = NoAction;
        size = PLACEMENTS;
    }

    apply {
        placed = placements.apply().hit;
        route = history.route;
        route_t target;
        route_t shunned;
        link_target.read(target, link.slot);
        link_shunned.read(shunned, link.slot);
        if (shunned != placement) {
            shunned = 0;
        }
        if (placed) {
            target = placement == route || shunned != 0 ? 0 : placement;
        } else if (history.flags & PLACED != 0) {
            target = 0;
        }

        bit<32> move = placed ? Event.MOVE_PLACED : Event.MOVE_ADAPTED;
        if (history.flags & INHERITED != 0) {
            route = candidates.route;
        } else if (history.replay && history.rested && route != 0) {
            // A timeout. A replay that a NACK caused comes sooner, with frames still in flight.
            move = Event.MOVE_FAILOVER;
            if (route == placement) {
                shunned = placement;
            }
            if (target != 0 && placed) {
                route = target;
            } else if (candidates.route != 0) {
                route = avoiding(route, candidates);
            }
            target = 0;
        } else if (route == 0 ? target == 0 : history.rested && !placed) {
            move = Event.MOVE_RESTED;
            bit<8> on_route;
            bit<8> on_alternate;
            LinksOnCable.apply(candidates.route[7:0], now_us >> settings.epoch_shift, on_route);
            LinksOnCable.apply(candidates.alternate[7:0], now_us >> settings.epoch_shift, on_alternate);
            route = on_alternate < on_route ? candidates.alternate : candidates.route;
            target = 0;
        } else if (target != 0 && (history.rested || history.flags & EMPTY != 0)) {
            route = target;
            target = 0;
        }
        link_target.write(link.slot, target);
        link_shunned.write(link.slot, shunned);
        if (route != history.route && history.route != 0) {
            events.count(move);
        }
    }
}
