// Leaves a dead path. A sender whose ACKs are overdue sends a CHECK each round trip. Its leaf makes a probe
// of the first, along the TTP link's path and ahead of all data. If that is still out when the next comes,
// the leaf probes three other paths, and moves to the first that answers. A busy path, a paused machine or
// a dead receiver causes no move. For a sender that knows no CHECKs, the leaf makes one of each replay.

// The turns of one CHECK: a random path, and then the two that share no cable.
const bit<2> TRY_RANDOM = 0;
const bit<2> TRY_SPARE = 1;
const bit<2> TRY_OTHER_SPARE = 2;

// Has a copy of this host's frame come in again as a CHECK. A plain clone would wait in the bulk queue.
control CheckAgain(in headers_t hdr, inout metadata_t meta, in bit<2> turn) {
    apply {
        if (!hdr.packet_out.isValid()) {
            meta.check_turn = turn;
            clone_preserving_field_list(CloneType.I2E, (bit<32>) (bit<16>) Replication.REPORT_SESSION,
                                        FOR_PROBE);
        }
    }
}

// In egress, for that copy. The stamp 0 marks a CHECK that no sender waits for.
control RecirculateCheck(inout headers_t hdr) {
    apply {
        if (hdr.ttp.opcode == Opcode.PAYLOAD) {
            hdr.ttp.opcode = Opcode.CHECK;
            hdr.ttp.signature = Magic.SIGNATURE;
            hdr.ttp.txid = 0;
        }
        recirculate_preserving_field_list(FOR_PROBE);
        finish();
    }
}

// Gives the TTP link's own route, and asks for another if the CHECK is to take one.
control StartCheck(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std, in bool steered) {
    apply {
        bit<32> slot = meta.link.slot;
        bit<8> flags;
        time_us_t checked_us;
        link_flags.read(flags, slot);
        link_route.read(meta.route, slot);
        link_checked_us.read(checked_us, slot);
        if (!steered || meta.route == 0 || (meta.check_turn != TRY_RANDOM && flags & SUSPECT == 0)) {
            mark_to_drop(std);
            finish();
        } else if (flags & CHECKED == 0) {
            link_flags.write(slot, flags | CHECKED);
            link_checked_us.write(slot, meta.now_us);
        } else if (hdr.ttp.txid != 0 || meta.now_us - checked_us > meta.settings.check_us) {
            // Our endpoints space their CHECKs by the longest round trip. Others may replay at any time.
            link_flags.write(slot, flags | SUSPECT);
            meta.draw.wanted = true;
            meta.draw.routing = Routing.SPRAY;
        }
        NumberPath.apply(hdr, meta.link, meta.path_number);
    }
}

control ChooseOtherPath(in headers_t hdr, inout metadata_t meta) {
    apply {
        route_t other = meta.candidates.route;
        if (meta.check_turn != TRY_RANDOM) {
            other = meta.check_turn == TRY_SPARE ? meta.candidates.spare : meta.candidates.other_spare;
        } else if (other[7:0] == meta.route[7:0]) {
            other = meta.candidates.alternate;
        }
        if (other != 0) {
            meta.route = other;
        }
        if (meta.check_turn != TRY_OTHER_SPARE) {
            CheckAgain.apply(hdr, meta, meta.check_turn + 1);
        }
    }
}

// Whatever comes back by a TTP link's own path shows that the path is alive.
control NoteAnswer(in link_t link, in route_t came_by, inout bit<8> flags) {
    apply {
        if (flags & CHECKED != 0) {
            route_t route;
            link_route.read(route, link.slot);
            if (route == came_by) {
                flags = flags & ~(CHECKED | SUSPECT);
                link_flags.write(link.slot, flags);
            }
        }
    }
}

// A CHECK has come back. If frames in flight are lost, it goes on to its sender as a NACK.
control WeighCheck(inout headers_t hdr, in route_t checked, in link_t link, in bit<8> flags,
                   in path_number_t fenced, in time_us_t now_us) {
    apply {
        path_number_t number;
        link_path_number.read(number, link.slot);
        // Only if this leaf has lost its state. The far one then drops all that the TTP link sends.
        bool behind = is_older(number, fenced);
        if (!behind && flags & SUSPECT == 0) {
            return;
        }
        link_path_number.write(link.slot, (behind ? fenced : number) + 1);
        if (flags & SUSPECT != 0) {
            route_t route;
            route_t held_down;
            link_route.read(route, link.slot);
            link_held_down.read(held_down, link.slot);
            link_held_down.write(link.slot, held_down != 0 ? held_down : route);
            link_flags.write(link.slot, flags & ~(CHECKED | SUSPECT));
            link_target.write(link.slot, 0);
            link_sampled_us.write(link.slot, 0);
            TakeRoute.apply(link, checked, now_us);
            NoteMove.apply(link, (bit<32>) Event.MOVE_FAILOVER);
        }
        if (hdr.ttp.txid != 0) {
            SwapNodes.apply(hdr);
            hdr.tag.kind = Kind.REPLY;
            hdr.ttp.opcode = Opcode.NACK;
            hdr.ttp.congestion = Congestion.TRIMMED;
        }
    }
}
