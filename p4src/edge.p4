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
            hdr.tag.kind = Kind.PROBE;
        } else if (!is_question(hdr.ttp.opcode)) {
            hdr.tag.kind = Kind.REPLY;
            hdr.ttp.congestion = hdr.ttp.congestion & ~((bit<8>) Congestion.DRAIN | Congestion.TRIMMED);
            bit<16> feedback;
            link_feedback.read(feedback, link.slot);
            hdr.tag.load = feedback[7:0];
            if (link.tracked) {
                hdr.tag.crowding = feedback[15:8];
                link_way_back.read(route, link.slot);
            }
        }
        // Ids and stamps start anew. Whether frames are in flight doesn't change: the OPEN may be a duplicate.
        if (link.tracked && (hdr.ttp.opcode == Opcode.OPEN || hdr.ttp.opcode == Opcode.OPEN_ACK)) {
            bit<8> flags;
            link_flags.read(flags, link.slot);
            link_flags.write(link.slot, flags & ~(NUMBERED | SENT_ONCE | FENCING));
            link_fence_us.write(link.slot, 0);
        }
    }
}

// A frame at the end of its route. Probes and their replies go no further than this.
control Arrive(inout headers_t hdr, in metadata_t meta, inout standard_metadata_t std, in link_t link,
               in settings_t settings, out Kind probe_kind, out route_t probe_route) {
    apply {
        probe_kind = Kind.PLAIN;
        probe_route = 0;
        if (hdr.tag.kind == Kind.PROBE || hdr.tag.kind == Kind.CLAIM) {
            if (hdr.ttp.opcode == Opcode.CHECK && !link.tracked) {
                mark_to_drop(std);  // no fence can be kept here, so the move must wait for a timeout
                exit;
            }
            port_t out_port;
            hdr.tag.kind = Kind.PROBE_REPLY;
            SwapAddresses.apply(hdr.ethernet);
            hdr.tag.route = way_back(hdr.tag.route, meta.in_port);
            Follow.apply(hdr.tag, 0, out_port);
            std.priority = Queue.CONTROL;
            Send.apply(std, out_port);
            exit;
        } else if (hdr.tag.kind == Kind.PROBE_REPLY) {
            route_t probed = way_back(hdr.tag.route, meta.in_port);
            if (link.tracked && hdr.ttp.opcode == Opcode.CHECK) {
                WeighCheck.apply(hdr, probed, link, settings, std.ingress_global_timestamp);
            } else if (link.tracked) {
                WeighProbe.apply(hdr.tag, probed, link, settings, std.ingress_global_timestamp);
            }
            if (hdr.tag.kind == Kind.PROBE_REPLY) {
                mark_to_drop(std);
                exit;
            }
        } else if (link.tracked && is_question(hdr.ttp.opcode)) {
            if (hdr.tag.kind == Kind.DATA) {
                Fence.apply(hdr, std, link, settings);
            }
            link_way_back.write(link.slot, way_back(hdr.tag.route, meta.in_port));
        } else if (link.tracked && hdr.ttp.opcode == Opcode.ACK) {
            Acknowledge.apply(hdr, meta.in_port, link, settings, std.ingress_global_timestamp, probe_kind,
                              probe_route);
        }
    }
}

control Deliver(inout headers_t hdr, inout metadata_t meta, in port_t port, in bit<16> sender_number,
                in bool tracked) {
    apply {
        meta.to_host = true;
        if (hdr.tag.kind == Kind.DATA) {
            meta.feedback_slot = (bit<14>) (tracked ? slot_of(port, sender_number, hdr.ttp.vc) : SPARE_SLOT);
        } else if (hdr.tag.kind == Kind.REPLY && hdr.ttp.opcode == Opcode.ACK &&
                   hdr.ttp.signature == Magic.SIGNATURE && hdr.ttp.congestion & Congestion.WANT_LOAD != 0) {
            hdr.ttp.reserved = (bit<16>) hdr.tag.load;
        }
    }
}
