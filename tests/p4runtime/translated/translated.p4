// A type that P4Info shows wider than it is, in each place where P4Runtime meets it.

#include <core.p4>
#include <v1model.p4>

@p4runtime_translation("example.org/Port", 32)
type bit<9> port_t;

const bit<9> CPU_PORT = 255;

@controller_header("packet_in")
header packet_in_t {
    port_t chosen;
    bit<7> mark;
}

@controller_header("packet_out")
header packet_out_t {
    port_t asked;
    bit<7> mark;
}

struct headers_t {
    packet_out_t packet_out;
    packet_in_t  packet_in;
}

struct metadata_t {}

struct seen_t {
    port_t port;
}

parser TestParser(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.packet_out);
        transition accept;
    }
}

control TestIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    register<port_t>(1) last;

    action answer(port_t port) {
        hdr.packet_in = { port, hdr.packet_out.mark };
        std.egress_spec = CPU_PORT;
        last.write(0, port);
        digest<seen_t>(1, { hdr.packet_out.asked });
    }

    table exactly {
        key = { hdr.packet_out.asked: exact; }
        actions = { answer; }
    }

    table optionally {
        key = { hdr.packet_out.asked: optional; }
        actions = { answer; }
    }

    apply {
        if (exactly.apply().miss) {
            optionally.apply();
        }
    }
}

control TestEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {}
}

control NoChecksum(inout headers_t hdr, inout metadata_t meta) {
    apply {}
}

control TestDeparser(packet_out packet, in headers_t hdr) {
    apply {
        packet.emit(hdr.packet_in);
    }
}

V1Switch(TestParser(), NoChecksum(), TestIngress(), TestEgress(), NoChecksum(), TestDeparser()) main;
