// Into the fabric and out of it.

// Tags a host's frame. An answer gets the route that its question came by.
control Enter(inout headers_t hdr, in link_t link, inout route_t route) {
    apply {
        // Endpoints may leave anything in the congestion byte.
        if (hdr.ttp.isValid() && hdr.ttp.opcode == Opcode.PAYLOAD) {
            PushTag.apply(hdr, Kind.DATA);
            hdr.ttp.congestion = hdr.ttp.congestion & ~(bit<8>) Congestion.MARKED;
        } else if (!hdr.ttp.isValid() || hdr.ttp.opcode == Opcode.OPEN || hdr.ttp.opcode == Opcode.CLOSE) {
            PushTag.apply(hdr, Kind.PLAIN);
        } else if (hdr.ttp.opcode == Opcode.CHECK && hdr.ttp.signature == Magic.SIGNATURE) {
            PushTag.apply(hdr, hdr.ttp.on_lane == 1 ? Kind.PLAIN : Kind.PROBE);
        } else {
            PushTag.apply(hdr, Kind.REPLY);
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
        bit<32> out_port;
        if (newest != 0) {
            hdr.tag.has_number = 1;
            hdr.path = { newest };
        } else {
            RemovePathNumber.apply(hdr);
        }
        hdr.tag.kind = Kind.PROBE_REPLY;
        SwapAddresses.apply(hdr.ethernet);
        Follow.apply(hdr.tag, came_by, 0, out_port);
        std.priority = Queue.CONTROL;
        Send.apply(std, out_port);
        finish();
    }
}

// An answer to a TTP link that has a slot and is no lane, or to a probe of its.
control TakeAnswer(inout headers_t hdr, inout metadata_t meta, in route_t came_by) {
    apply {
        bit<8> flags;
        link_flags.read(flags, meta.link.slot);
        NoteAnswer.apply(meta.link, came_by, flags);
        if (hdr.tag.kind == Kind.REPLY) {
            if (hdr.ttp.opcode == Opcode.ACK) {
                Acknowledge.apply(hdr, meta.link, flags, meta.settings, meta.now_us, meta.probe_kind,
                                  meta.route);
                meta.draw.wanted = meta.probe_kind != Kind.PLAIN && meta.route == 0;
                meta.draw.routing = Routing.SPRAY;
            }
        } else if (hdr.ttp.opcode == Opcode.CHECK) {
            WeighCheck.apply(hdr, came_by, meta.link, flags, meta.path_number, meta.now_us);
        } else {
            WeighProbe.apply(hdr.tag, came_by, meta.link, flags, meta.settings, meta.now_us);
        }
    }
}

// A frame at the end of its route. Probes and their replies go no further than this.
control Arrive(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std, in bool spread) {
    apply {
        route_t came_by = way_back(hdr.tag.route, meta.in_port);
        if (hdr.tag.kind == Kind.REPLY || hdr.tag.kind == Kind.PROBE_REPLY) {
            if (meta.link.tracked && !spread) {
                TakeAnswer.apply(hdr, meta, came_by);
            }
            if (hdr.tag.kind == Kind.PROBE_REPLY) {
                mark_to_drop(std);
                finish();
            }
        } else {
            path_number_t newest;
            if (meta.link.tracked && hdr.tag.fence == 1) {
                Fence.apply(meta.path_number, meta.link, newest);
            } else {
                newest = meta.path_number;
            }
            if (hdr.tag.kind == Kind.PROBE || hdr.tag.kind == Kind.CLAIM) {
                TurnProbeBack.apply(hdr, std, came_by, newest);
            } else if (newest != meta.path_number) {
                Discard.apply(std, Drop.OVERTAKEN);
            } else if (meta.link.tracked) {
                link_way_back.write(meta.link.slot, came_by);
            }
        }
    }
}

control Deliver(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std,
                in arrival_t arrival) {
    apply {
        if (arrival.from_host) {
            meta.out_port = (bit<32>) meta.ends.far_port;
            meta.to_host = true;
        } else {
            meta.out_port = (bit<32>) meta.ends.near_port;
            meta.to_host = true;
        }
        if (meta.out_port == (bit<32>) meta.in_port) {
            Discard.apply(std, Drop.SAME_PORT);
        }
        if (hdr.tag.kind == Kind.REPLY && hdr.ttp.opcode == Opcode.ACK &&
            hdr.ttp.signature == Magic.SIGNATURE && hdr.ttp.congestion & Congestion.WANT_LOAD != 0) {
            hdr.ttp.reserved = (bit<16>) hdr.tag.load;
        }
    }
}
