// What may go out at a port, and in which form.

control CpuPort(inout headers_t hdr, in metadata_t meta, inout standard_metadata_t std) {
    // One for each reason, so that reports can't crowd out discovery.
    meter(4, MeterType.packets) punt_rate;

    apply {
        if (std.instance_type == EGRESS_CLONE) {
            MakeReport.apply(hdr, meta);
        } else if (!hdr.packet_in.isValid()) {
            Discard.apply(std, Drop.STALE_PATH);
        }
        bit<2> colour;
        punt_rate.execute_meter((bit<32>) (bit<8>) hdr.packet_in.reason, colour);
        if (colour != V1MODEL_METER_COLOR_GREEN) {
            Discard.apply(std, Drop.PUNT_RATE);
        }
    }
}

control FindCable(in headers_t hdr, in metadata_t meta, inout standard_metadata_t std, out cable_t cable) {
    action output(bit<1> to_switch, tenant_t tenant, bit<32> node, bit<8> epoch_shift,
                  bit<32> load_per_byte, bit<48> frame_ps, bit<19> queued_frames, bit<8> slowness) {
        cable = { (bit<32>) std.egress_port, to_switch == 1, tenant, node, epoch_shift, load_per_byte, frame_ps,
                  queued_frames, slowness };
    }

    table egress_ports {
        key = { std.egress_port: exact @name("port"); }
        actions = { output; }
        const default_action = output(0, 0, 0, 0, 0, 0, 0, 0);
        size = PORTS;
    }

    apply {
        egress_ports.apply();
        if (hdr.tag.kind == Kind.FLOOD || cable.to_switch == meta.to_host) {
            NoteEmptyQueue.apply(std, cable);
            if (hdr.tag.kind != Kind.FLOOD) {
                Discard.apply(std, Drop.STALE_PATH);
            } else if ((port_t) cable.port == meta.in_port ||
                       (!cable.to_switch && cable.tenant != hdr.tag.load)) {
                // Copies that were never meant for this port are no loss, and aren't counted as one.
                mark_to_drop(std);
                finish();
            }
        }
    }
}

control Transmit(inout headers_t hdr, in metadata_t meta, in cable_t cable) {
    apply {
        if (!cable.to_switch) {
            PopTag.apply(hdr);
        }
        if (meta.trimmed) {
            truncate(cable.to_switch ? SHORTEST_FRAME_BYTES + TAG_BYTES : SHORTEST_FRAME_BYTES);
        }
    }
}

// The controller's frames are the only ones with no tag.
control TransmitOwnFrame(inout headers_t hdr, in standard_metadata_t std) {
    apply {
        bit<64> sent;
        CountSent.apply(std, (bit<32>) std.egress_port, sent);
        if (hdr.lldp.isValid()) {
            hdr.lldp.frames_sent = sent[31:0] + 1;
        }
    }
}
