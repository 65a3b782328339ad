// A tail drop is invisible to P4. It shows as port_queued less port_sent.
counter(PORTS, CounterType.packets_and_bytes) port_received;
counter(PORTS, CounterType.packets_and_bytes) port_queued;
counter(PORTS, CounterType.packets_and_bytes) port_sent;
counter(16, CounterType.packets) drops;
counter(16, CounterType.packets) events;

// LLDP frames carry these counts of frames, so that the controller can tell exactly how many a cable lost.
register<bit<32>>(PORTS) frames_received;
register<bit<64>>(PORTS) cable_sent;  // bytes, then frames

// Gives the counts before this frame.
control CountSent(in standard_metadata_t std, in bit<32> port, out bit<64> sent) {
    apply {
        bit<32> bytes = std.packet_length + (bit<32>) (bit<8>) Unit.WIRE_OVERHEAD_BYTES;
        cable_sent.read(sent, port);
        cable_sent.write(port, sent + (bytes ++ 32w1));
    }
}

// p4c fails on an `exit` in a control that is applied twice.
action finish() {
    exit;
}

// Small steps are controls, not actions: p4c copies an action's whole arguments in and out.
control Discard(inout standard_metadata_t std, in bit<32> reason) {
    apply {
        drops.count(reason);
        mark_to_drop(std);
        finish();
    }
}

control Send(inout standard_metadata_t std, in bit<32> port) {
    apply {
        port_queued.count(port);
        std.egress_spec = (bit<9>) port;
    }
}

control SendToController(inout headers_t hdr, inout standard_metadata_t std, in Punt reason,
                         in port_t port) {
    apply {
        hdr.packet_in.setValid();
        hdr.packet_in.reason = reason;
        hdr.packet_in.port = port;
        frames_received.read(hdr.packet_in.frames_received, (bit<32>) port);
        if (reason == Punt.LLDP) {
            std.priority = Queue.CONTROL;  // reports can fill the other queue before their meter sees them
        }
        Send.apply(std, (bit<32>) (port_t) Port.CPU);
        finish();
    }
}
