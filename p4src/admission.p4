meter(PORTS, MeterType.packets) learning_rate;

// What a port that is not trusted may send to the controller.
control LimitPunts(in metadata_t meta, inout standard_metadata_t std) {
    apply {
        bit<2> colour;
        learning_rate.execute_meter((bit<32>) meta.in_port, colour);
        if (colour != V1MODEL_METER_COLOR_GREEN) {
            Discard.apply(std, Drop.PUNT_RATE);
        }
    }
}

// What may come in at a port. Only a port that discovery has found a switch behind is trusted.
control Admission(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std,
                  out arrival_t arrival) {
    bool discovering = true;

    // Nothing has been found here yet.
    action open_port() {}

    action host_port() {
        discovering = false;
    }

    action switch_port(bit<1> on_tree) {
        arrival = { false, on_tree == 1 };
    }

    table ingress_ports {
        key = { meta.in_port: exact @name("port"); }
        actions = { @defaultonly open_port; host_port; switch_port; }
        const default_action = open_port;
        size = PORTS;
    }

    apply {
        arrival = { true, false };
        if (hdr.packet_out.isValid()) {
            meta.in_port = hdr.packet_out.port;
            meta.now_us = std.ingress_global_timestamp;
            if (hdr.packet_out.as_received == 0) {
                std.priority = Queue.CONTROL;
                Send.apply(std, hdr.packet_out.port);
                exit;
            }
        } else if (std.instance_type != RECIRCULATED) {  // that has lost both, and kept them in `meta`
            meta.now_us = std.ingress_global_timestamp;
            meta.in_port = (port_t) std.ingress_port;
            bit<32> frames;
            frames_received.read(frames, (bit<32>) meta.in_port);
            frames_received.write((bit<32>) meta.in_port, frames + 1);
            port_received.count((bit<32>) meta.in_port);
        }
        ingress_ports.apply();

        if (!hdr.ethernet.isValid()) {
            Discard.apply(std, Drop.MALFORMED);
        } else if (hdr.ethernet.ether_type == EtherType.TAG && arrival.from_host) {
            Discard.apply(std, Drop.FORGED_TAG);
        } else if (hdr.ethernet.ether_type == EtherType.LLDP && !discovering) {
            Discard.apply(std, Drop.FORGED_LLDP);
        } else if (std.parser_error != error.NoError || hdr.ethernet.src[40:40] == 1) {
            Discard.apply(std, Drop.MALFORMED);
        } else if (hdr.lldp.isValid()) {
            if (arrival.from_host) {
                LimitPunts.apply(meta, std);
            }
            SendToController.apply(hdr, std, Punt.LLDP, meta.in_port);
        } else if (!arrival.from_host && !hdr.tag.isValid()) {
            Discard.apply(std, Drop.UNTAGGED);
        } else if (!arrival.from_host && hdr.tag.ether_type == EtherType.LLDP && hdr.tag.route[7:0] == 0) {
            // The controller sent it through a switch that it can't reach, to see if that still forwards.
            SendToController.apply(hdr, std, Punt.LLDP, meta.in_port);
        }
    }
}
