// Leaves a dead path without waiting for a timeout. A sender whose ACKs are overdue sends CHECKs. Its leaf
// makes a probe of the first, along the TTP link's path and ahead of all data, and sends later ones by other
// paths. If one of those comes back first, the path is dead: a busy path, a stopped switch program or a
// dead receiver would not do that.

// The best of the candidates to replace a route that has failed.
route_t avoiding(in route_t route, in candidates_t candidates) {
    return candidates.route[7:0] != route[7:0] ? candidates.route : candidates.alternate;
}

// Whether a CHECK has been on the TTP link's path for longer than waiting behind frames can explain.
control CheckIsLate(in link_t link, in settings_t settings, in time_us_t now_us, out bool late) {
    apply {
        bit<8> flags;
        time_us_t checked_us;
        link_flags.read(flags, link.slot);
        link_checked_us.read(checked_us, link.slot);
        late = flags & CHECKED != 0 && now_us - checked_us > settings.probe_us >> 2;
    }
}

// Gives the TTP link's own route, and whether the CHECK is to take another.
control StartCheck(inout standard_metadata_t std, in link_t link, in settings_t settings, in bool crosses,
                   out route_t route, out bool elsewhere) {
    apply {
        bit<8> flags;
        link_flags.read(flags, link.slot);
        link_route.read(route, link.slot);
        CheckIsLate.apply(link, settings, std.ingress_global_timestamp, elsewhere);
        if (!crosses || !link.tracked || route == 0 || settings.routing != Routing.ADAPTIVE) {
            mark_to_drop(std);
            finish();
        } else if (flags & CHECKED == 0) {
            link_flags.write(link.slot, flags | CHECKED);
            link_checked_us.write(link.slot, std.ingress_global_timestamp);
        }
    }
}

// A CHECK has come back. If that moves the TTP link, it goes on to the sender as a NACK.
control WeighCheck(inout headers_t hdr, in route_t checked, in link_t link, in settings_t settings,
                   in time_us_t now_us) {
    apply {
        bit<8> flags;
        route_t route;
        bool late;
        link_flags.read(flags, link.slot);
        link_route.read(route, link.slot);
        CheckIsLate.apply(link, settings, now_us, late);
        if (checked == route) {
            link_flags.write(link.slot, flags & ~CHECKED);
        } else if (late) {
            route_t shunned;
            link_shunned.read(shunned, link.slot);
            link_shunned.write(link.slot, shunned != 0 ? shunned : route);
            link_flags.write(link.slot, flags & ~CHECKED | FENCING);
            link_target.write(link.slot, 0);
            link_sent_us.write(link.slot, now_us);  // or the replay might pass for a timeout
            link_sampled_us.write(link.slot, 0);
            TakeRoute.apply(link, checked, now_us);
            events.count(Event.MOVE_FAILOVER);

            SwapNodes.apply(hdr);
            hdr.tag.kind = Kind.REPLY;
            hdr.ttp.opcode = Opcode.NACK;
            hdr.ttp.congestion = Congestion.TRIMMED;
        }
    }
}

// At the last leaf. Frames that had passed the break may still wait in queues. Once a frame of the new path
// has gone by, those that were sent before it are dropped. Whoever sends CHECKs keeps its time in `rxid`.
control Fence(in headers_t hdr, inout standard_metadata_t std, in link_t link, in settings_t settings) {
    apply {
        time_us_t fenced_us;
        link_fence_us.read(fenced_us, link.slot);
        // It outlasts the gaps between frames behind a very slow cable, and is over before the stamps wrap.
        if (fenced_us != 0 && std.ingress_global_timestamp - fenced_us < settings.quiet_us << 2) {
            bit<32> stamp;
            link_fence_stamp.read(stamp, link.slot);
            if (hdr.ttp.rxid - stamp >= 0x80000000) {
                link_fence_us.write(link.slot, std.ingress_global_timestamp);
                Discard.apply(std, Drop.OVERTAKEN);
            }
        }
        if (hdr.tag.fence == 1) {
            link_fence_stamp.write(link.slot, hdr.ttp.rxid);
            link_fence_us.write(link.slot, std.ingress_global_timestamp);
        }
    }
}
