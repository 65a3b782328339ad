// Into the fabric and out of it.

bool is_question(in Opcode opcode) {
    return opcode == Opcode.PAYLOAD || opcode == Opcode.OPEN || opcode == Opcode.CLOSE;
}

// Tags a host's frame. An answer gets the route that its question came by; all else gets 0.
control Enter(inout headers_t hdr, in link_t link, out route_t route) {
    apply {
        route = 0;
        PushTag.apply(hdr, Kind.PLAIN);
        if (!hdr.ttp.isValid()) {
            return;
        }
        // Endpoints may leave anything in the congestion byte.
        if (hdr.ttp.opcode == Opcode.PAYLOAD) {
            hdr.tag.kind = Kind.DATA;
            hdr.ttp.congestion = hdr.ttp.congestion & ~(bit<8>) Congestion.MARKED;
        } else if (hdr.ttp.opcode == Opcode.CHECK && hdr.ttp.signature == Magic.SIGNATURE) {
            hdr.tag.kind = hdr.ttp.on_lane == 1 ? Kind.PLAIN : Kind.PROBE;
        } else if (!is_question(hdr.ttp.opcode)) {
            hdr.tag.kind = Kind.REPLY;
            hdr.ttp.congestion = hdr.ttp.congestion & ~((bit<8>) Congestion.DRAIN | Congestion.TRIMMED);
            if (link.tracked) {
                bit<16> feedback;
                link_feedback.read(feedback, link.slot);
                hdr.tag.crowding = feedback[15:8];
                hdr.tag.load = feedback[7:0];
                link_way_back.read(route, link.slot);
            }
        }
        // Ids start anew. Whether frames are in flight doesn't change: the OPEN may be a duplicate.
        if (link.tracked && (hdr.ttp.opcode == Opcode.OPEN || hdr.ttp.opcode == Opcode.OPEN_ACK)) {
            bit<8> flags;
            link_flags.read(flags, link.slot);
            link_flags.write(link.slot, flags & ~(KNOWS_IDS | SENT_ONCE));
        }
    }
}

// A probe at the end of its route goes back the way it came. A CHECK takes the fence's number with it.
control TurnProbeBack(inout headers_t hdr, inout standard_metadata_t std, in route_t came_by,
                      in path_number_t newest) {
    apply {
        port_t out_port;
        if (newest != 0) {
            hdr.tag.has_number = 1;
            hdr.path = { newest };
        } else {
            RemovePathNumber.apply(hdr);
        }
        hdr.tag.kind = Kind.PROBE_REPLY;
        SwapAddresses.apply(hdr.ethernet);
        hdr.tag.route = came_by;
        Follow.apply(hdr.tag, 0, out_port);
        std.priority = Queue.CONTROL;
        Send.apply(std, out_port);
        finish();
    }
}

// A frame at the end of its route. Probes and their replies go no further than this.
control Arrive(inout headers_t hdr, in metadata_t meta, inout standard_metadata_t std, in link_t link,
               in settings_t settings, in bool spread, out Kind probe_kind, out route_t probe_route) {
    apply {
        probe_kind = Kind.PLAIN;
        probe_route = 0;
        route_t came_by = way_back(hdr.tag.route, meta.in_port);
        time_us_t now_us = meta.now_us;
        if (hdr.tag.kind == Kind.REPLY || hdr.tag.kind == Kind.PROBE_REPLY) {
            if (link.tracked && !spread) {
                bit<8> flags;
                link_flags.read(flags, link.slot);
                NoteAnswer.apply(link, came_by, flags);
                if (hdr.tag.kind == Kind.REPLY) {
                    if (hdr.ttp.opcode == Opcode.ACK) {
                        Acknowledge.apply(hdr, link, flags, settings, now_us, probe_kind, probe_route);
                    }
                } else if (hdr.ttp.opcode == Opcode.CHECK) {
                    WeighCheck.apply(hdr, came_by, link, flags, now_us);
                } else {
                    WeighProbe.apply(hdr.tag, came_by, link, flags, settings, now_us);
                }
            }
            if (hdr.tag.kind == Kind.PROBE_REPLY) {
                mark_to_drop(std);
                finish();
            }
        } else {
            path_number_t number = path_number_of(hdr);
            path_number_t newest = number;
            if (link.tracked && hdr.tag.fence == 1) {
                Fence.apply(number, link, newest);
            }
            if (hdr.tag.kind == Kind.PROBE || hdr.tag.kind == Kind.CLAIM) {
                TurnProbeBack.apply(hdr, std, came_by, newest);
            } else if (newest != number) {
                Discard.apply(std, Drop.OVERTAKEN);
            } else if (link.tracked) {
                link_way_back.write(link.slot, came_by);
            }
        }
    }
}

control Deliver(inout headers_t hdr, inout metadata_t meta, in link_t link) {
    apply {
        meta.to_host = true;
        meta.link = link;
        if (hdr.tag.kind == Kind.REPLY && hdr.ttp.opcode == Opcode.ACK &&
            hdr.ttp.signature == Magic.SIGNATURE && hdr.ttp.congestion & Congestion.WANT_LOAD != 0) {
            hdr.ttp.reserved = (bit<16>) hdr.tag.load;
        }
    }
}
