// ECN.

control Mark(inout headers_t hdr) {
    apply {
        if (hdr.ttp.isValid()) {
            hdr.ttp.congestion = hdr.ttp.congestion | Congestion.MARKED;
            events.count(Event.MARKED);
        } else if (hdr.ipv4.isValid() && (hdr.ipv4.ecn == 1 || hdr.ipv4.ecn == 2)) {
            // RFC 1624: add the change to the complement of the checksum, with the carry brought round.
            bit<17> sum = (bit<17>) ~hdr.ipv4.checksum + (bit<17>) (3 - hdr.ipv4.ecn);
            hdr.ipv4.checksum = ~(sum[15:0] + (bit<16>) sum[16:16]);
            hdr.ipv4.ecn = 3;
            events.count(Event.MARKED);
        } else if (hdr.ipv6.isValid() && (hdr.ipv6.ecn == 1 || hdr.ipv6.ecn == 2)) {
            hdr.ipv6.ecn = 3;
            events.count(Event.MARKED);
        }
    }
}

// The chance of a mark rises from 0 at `low_frames` in the frame's own queue to 1 at `high_frames`.
control Marking(inout headers_t hdr, in standard_metadata_t std, in cable_t cable) {
    bit<19> low;
    bit<19> high;
    bit<19> trim;

    // A `trim_frames` of 0 turns trimming off.
    action ramp(bit<19> low_frames, bit<19> high_frames, bit<19> trim_frames) {
        low = low_frames;
        high = high_frames;
        trim = trim_frames;
    }

    table thresholds {
        key = { std.egress_port: exact @name("port"); }
        actions = { ramp; }
        const default_action = ramp(0x7FFFF, 0x7FFFF, 0);
        size = PORTS;
    }

    apply {
        if (std.deq_qdepth == 0) {
            NoteEmptyQueue.apply(std, cable);
        } else if (hdr.tag.kind != Kind.PROBE && hdr.tag.kind != Kind.CLAIM) {
            thresholds.apply();
            if (std.priority == Queue.BULK) {
                port_full.write(cable.port, (bit<1>) (trim != 0 && std.deq_qdepth >= trim));
            }
            if (std.deq_qdepth > low) {
                bit<19> level = 0;
                if (std.deq_qdepth < high) {
                    random(level, low, high - 1);
                }
                if (std.deq_qdepth > level) {
                    Mark.apply(hdr);
                }
            }
        }
    }
}
