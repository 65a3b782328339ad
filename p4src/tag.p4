// Source routing. Each switch takes its egress port from the route's low byte and shifts its ingress
// port in at the top, so a frame always carries the way back.

control PushTag(inout headers_t hdr, in Kind kind) {
    apply {
        hdr.tag = { kind, 0, 0, 0, 0, 0, 0, 0, hdr.ethernet.ether_type };
        hdr.ethernet.ether_type = EtherType.TAG;
    }
}

control RemovePathNumber(inout headers_t hdr) {
    apply {
        hdr.tag.has_number = 0;
        hdr.path.setInvalid();
    }
}

control PopTag(inout headers_t hdr) {
    apply {
        hdr.path.setInvalid();
        hdr.ethernet.ether_type = hdr.tag.ether_type;
        hdr.tag.setInvalid();
    }
}

control Follow(inout tag_t tag, in route_t route, in port_t in_port, out bit<32> out_port) {
    apply {
        out_port = (bit<32>) route[7:0];
        tag.route = in_port ++ route[47:8];
    }
}

// The zero that the first leaf shifted in ends the result.
route_t way_back(in route_t route, in port_t in_port) {
    return route[15:8] ++ route[23:16] ++ route[31:24] ++ route[39:32] ++ route[47:40] ++ in_port;
}

control SwapAddresses(inout ethernet_t ethernet) {
    apply {
        mac_t src = ethernet.src;
        ethernet.src = ethernet.dst;
        ethernet.dst = src;
    }
}

// TTP's own addresses, in either framing. IPv4's checksum stays right.
control SwapNodes(inout headers_t hdr) {
    apply {
        if (hdr.ttp_shim.isValid()) {
            bit<24> node = hdr.ttp_shim.src_node;
            hdr.ttp_shim.src_node = hdr.ttp_shim.dst_node;
            hdr.ttp_shim.dst_node = node;
        } else {
            bit<32> address = hdr.ipv4.src;
            hdr.ipv4.src = hdr.ipv4.dst;
            hdr.ipv4.dst = address;
        }
    }
}
