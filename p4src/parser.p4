parser FabricParser(packet_in packet, out headers_t hdr, inout metadata_t meta,
                    inout standard_metadata_t std) {
    state start {
        meta.in_index = (bit<32>) std.ingress_port;
        transition select(std.ingress_port) {
            (bit<9>) (port_t) Port.CPU: controller_header;
            default:                    ethernet;
        }
    }

    state controller_header {
        packet.extract(hdr.packet_out);
        transition ethernet;
    }

    state ethernet {
        packet.extract(hdr.ethernet);
        transition select(hdr.ethernet.ether_type) {
            EtherType.TAG:  tag;
            EtherType.TTP:  ttp_shim;
            EtherType.IPV4: ipv4;
            EtherType.IPV6: ipv6;
            EtherType.LLDP: lldp;
            default:        accept;
        }
    }

    state lldp {
        packet.extract(hdr.lldp);
        transition accept;
    }

    state tag {
        packet.extract(hdr.tag);
        transition select(hdr.tag.has_number, hdr.tag.has_int, hdr.tag.ether_type) {
            (0, 0, EtherType.TTP): ttp_shim;
            (0, 0, _):             after_tag;
            (0, 1, _):             int_md;
            default:               path;
        }
    }

    state path {
        packet.extract(hdr.path);
        meta.path_number = hdr.path.number;
        transition select(hdr.tag.has_int) {
            1:       int_md;
            default: after_tag;
        }
    }

    state int_md {
        packet.extract(hdr.int_shim);
        packet.extract(hdr.int_md);
        packet.extract(hdr.int_stack, (bit<32>) (hdr.int_shim.words - 3) << 5);
        transition after_tag;
    }

    state after_tag {
        transition select(hdr.tag.ether_type) {
            EtherType.TTP:  ttp_shim;
            EtherType.IPV4: ipv4;
            EtherType.IPV6: ipv6;
            default:        accept;
        }
    }

    state ipv4 {
        packet.extract(hdr.ipv4);
        transition select(hdr.ipv4.header_words, hdr.ipv4.fragment, hdr.ipv4.protocol) {
            (5, 0, IP_UDP): udp;
            (5, 0, IP_TCP): ports;
            default:        accept;
        }
    }

    state ipv6 {
        packet.extract(hdr.ipv6);
        transition select(hdr.ipv6.next_header) {
            IP_UDP:  ports;
            IP_TCP:  ports;
            default: accept;
        }
    }

    state ports {
        packet.extract(hdr.ports);
        transition accept;
    }

    // A mark would spoil a UDP checksum, so a datagram that has one is ordinary UDP.
    state udp {
        packet.extract(hdr.ports);
        packet.extract(hdr.udp);
        transition select(hdr.ports.src, hdr.ports.dst, hdr.udp.checksum) {
            (TTP_UDP_PORT, TTP_UDP_PORT, 0): ttp;
            default:                         accept;
        }
    }

    state ttp_shim {
        packet.extract(hdr.ttp_shim);
        packet.extract(hdr.ttp);
        transition accept;
    }

    state ttp {
        packet.extract(hdr.ttp);
        transition accept;
    }
}

control FabricDeparser(packet_out packet, in headers_t hdr) {
    apply {
        packet.emit(hdr.packet_in);
        packet.emit(hdr.report);
        packet.emit(hdr.ethernet);
        packet.emit(hdr.lldp);
        packet.emit(hdr.tag);
        packet.emit(hdr.path);
        packet.emit(hdr.int_shim);
        packet.emit(hdr.int_md);
        packet.emit(hdr.int_hop);
        packet.emit(hdr.int_source);
        packet.emit(hdr.int_stack);
        packet.emit(hdr.ipv4);
        packet.emit(hdr.ipv6);
        packet.emit(hdr.ports);
        packet.emit(hdr.udp);
        packet.emit(hdr.ttp_shim);
        packet.emit(hdr.ttp);
    }
}

// A bridge neither checks nor repairs checksums. Marking adjusts IPv4's by the difference.
control NoChecksum(inout headers_t hdr, inout metadata_t meta) {
    apply {}
}
