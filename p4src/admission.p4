meter(PORTS, MeterType.packets) learning_rate;

// What a port that is not trusted may send to the controller.
control LimitPunts(in port_t port, inout standard_metadata_t std) {
    apply {
        bit<2> colour;
        learning_rate.execute_meter((bit<32>) port, colour);
        if (colour != V1MODEL_METER_COLOR_GREEN) {
            Discard.apply(std, Drop.PUNT_RATE);
        }
    }
}

// What may come in at a port. Only a port that discovery has found a switch behind is trusted.
control Admission(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std,
                  out arrival_t arrival) {
    // Nothing has been found here yet.
    action open_port() {
        arrival = { true, false };
        meta.discovering = true;
    }

    action host_port() {
        arrival = { true, false };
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
        // A recirculated frame has lost its time and its port, and kept them in `meta`.
        if (!hdr.packet_out.isValid() && std.instance_type != RECIRCULATED) {
            meta.now_us = std.ingress_global_timestamp;
            meta.in_port = (port_t) std.ingress_port;
            bit<32> frames;
            frames_received.read(frames, meta.in_index);
            frames_received.write(meta.in_index, frames + 1);
            port_received.count(meta.in_index);
        } else if (hdr.packet_out.isValid()) {
            meta.in_port = hdr.packet_out.port;
            meta.now_us = std.ingress_global_timestamp;
            if (hdr.packet_out.as_received == 0) {
                arrival = { true, false };
                std.priority = Queue.CONTROL;
                Send.apply(std, (bit<32>) hdr.packet_out.port);
                exit;
            }
        }
        ingress_ports.apply();

        bool malformed = std.parser_error != error.NoError || hdr.ethernet.src[40:40] == 1;
        bool tagged = hdr.ethernet.ether_type == EtherType.TAG;
        bool lldp = hdr.ethernet.ether_type == EtherType.LLDP;
        // The controller sends these through a switch that it can't reach, to see if that still forwards.
        bool relayed = hdr.tag.isValid() && hdr.tag.ether_type == EtherType.LLDP && hdr.tag.route[7:0] == 0;
        if (malformed || lldp || relayed || (tagged && arrival.from_host) || !(tagged || arrival.from_host)) {
            if (!hdr.ethernet.isValid()) {
                Discard.apply(std, Drop.MALFORMED);
            } else if (tagged && arrival.from_host) {
                Discard.apply(std, Drop.FORGED_TAG);
            } else if (lldp && arrival.from_host && !meta.discovering) {
                Discard.apply(std, Drop.FORGED_LLDP);
            } else if (malformed) {
                Discard.apply(std, Drop.MALFORMED);
            } else if (!lldp && !relayed) {
                Discard.apply(std, Drop.UNTAGGED);
            } else if (arrival.from_host) {
                LimitPunts.apply(meta.in_port, std);
            }
            SendToController.apply(hdr, std, Punt.LLDP, meta.in_port);
        }
    }
}
