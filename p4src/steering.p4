// Keeps each TTP link on one path. Unless that path has failed, the link leaves it only when it is empty:
// when the ACK of its last PAYLOAD has come back.

const bit<32> LARGEST_WINDOW = 0x10000;

// Between two of our endpoints, each PAYLOAD has a time stamp of its own in `rxid`, and its ACK returns that
// in `txid`. Other PAYLOADs are known only by their ids, which a replay repeats.
bool is_stamp(in bit<32> signature, in bit<32> field) {
    return signature == Magic.SIGNATURE && field != 0;
}

control Recall(in link_t link, in settings_t settings, in time_us_t now_us, inout history_t history) {
    apply {
        link_flags.read(history.flags, link.slot);
        link_route.read(history.route, link.slot);
        if (history.flags & EMPTY != 0) {
            time_us_t emptied_us;
            link_emptied_us.read(emptied_us, link.slot);
            history.rested = now_us - emptied_us > settings.quiet_us;
        }
    }
}

// For a PAYLOAD with no stamp. `goes_back` is true of the first replay in a row.
control FindReplay(in bit<32> id, in link_t link, in bit<8> flags, out bool replay, out bool goes_back) {
    apply {
        bit<32> newest_id;
        bit<32> last_id;
        link_newest_id.read(newest_id, link.slot);
        link_last_mark.read(last_id, link.slot);
        if (flags & KNOWS_IDS != 0) {
            replay = newest_id - id < 0x80000000;
        } else {
            // An OPEN with frames in flight may have been a duplicate, if the ids go on where they were.
            replay = flags & (EMPTY | INHERITED) == 0 && newest_id - id < LARGEST_WINDOW;
        }
        goes_back = replay && last_id - id < 0x80000000;
        if (!replay) {
            link_newest_id.write(link.slot, id);
        }
    }
}

control Remember(in ttp_t ttp, in link_t link, in history_t history, in route_t route, in bool placed,
                 in time_us_t now_us, out bool goes_back) {
    apply {
        bit<8> flags = KNOWS_IDS | (bit<8>) (bit<1>) placed * PLACED;
        if (is_stamp(ttp.signature, ttp.rxid)) {
            goes_back = false;
            flags = flags | SENT_ONCE;
            link_last_mark.write(link.slot, ttp.rxid);
        } else {
            bool replay;
            FindReplay.apply(ttp.txid, link, history.flags, replay, goes_back);
            flags = flags | (replay || history.flags & INHERITED != 0 ? 0 : SENT_ONCE);
            link_last_mark.write(link.slot, ttp.txid);
        }
        if (route == history.route) {
            flags = flags | (history.flags & (CHECKED | SUSPECT));
        } else {
            TakeRoute.apply(link, route, now_us);
        }
        link_flags.write(link.slot, flags);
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
        placements.apply();
        route = history.route;
        route_t target;
        route_t held_down;
        route_t given_up;
        link_target.read(target, link.slot);
        link_held_down.read(held_down, link.slot);
        link_given_up.read(given_up, link.slot);
        if (held_down != 0 || (given_up == 0 && placement != 0)) {
            link_list.write(link.slot, 0);
        }
        if (held_down != placement) {
            held_down = 0;
        }
        // A link takes up its placement again when that changes, or when it is there anyway.
        if (given_up != 0 && (given_up != placement || (route == placement && target == 0))) {
            given_up = 0;
            link_given_up.write(link.slot, 0);
        }
        placed = placement != 0 && given_up == 0;
        if (placed) {
            target = placement == route || held_down != 0 ? 0 : placement;
        } else if (history.flags & PLACED != 0) {
            target = 0;
        }

        bit<32> move = placed ? Event.MOVE_PLACED : Event.MOVE_ADAPTED;
        if (history.flags & INHERITED != 0) {
            route = candidates.route;
        } else if ((route == 0 && target == 0) || (route != 0 && history.rested && placement == 0)) {
            move = Event.MOVE_RESTED;
            bit<17> listed;
            bit<8> on_own;
            link_list.read(listed, link.slot);
            LinksOnCable.apply(route[7:0], now_us >> settings.epoch_shift, on_own);
            bit<8> on_route;
            bit<8> on_alternate;
            LinksOnCable.apply(candidates.route[7:0], now_us >> settings.epoch_shift, on_route);
            LinksOnCable.apply(candidates.alternate[7:0], now_us >> settings.epoch_shift, on_alternate);
            // Steps repeat, so the path that it found is worth keeping, unless that is stale or busier.
            if (route == 0 || listed != 1w1 ++ candidates.list_number ||
                on_own > on_route || on_own > on_alternate) {
                route = on_alternate < on_route ? candidates.alternate : candidates.route;
                link_list.write(link.slot, 1w1 ++ candidates.list_number);
            }
            target = 0;
        } else if (target != 0 && (route == 0 || history.flags & EMPTY != 0)) {
            route = target;
            target = 0;
        }
        link_target.write(link.slot, target);
        link_held_down.write(link.slot, held_down);
        if (route != history.route && history.route != 0) {
            NoteMove.apply(link, move);
        }
    }
}
