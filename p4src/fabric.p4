// ttpfabric's data plane. Every switch runs this; a leaf is one that has hosts.

#include <core.p4>
#include <v1model.p4>

#include "constants.p4"
#include "headers.p4"
#include "metadata.p4"
#include "parser.p4"
#include "counters.p4"
#include "tag.p4"
#include "hashing.p4"
#include "links.p4"
#include "admission.p4"
#include "bridging.p4"
#include "load.p4"
#include "paths.p4"
#include "order.p4"
#include "failover.p4"
#include "steering.p4"
#include "lanes.p4"
#include "routing.p4"
#include "feedback.p4"
#include "telemetry.p4"
#include "edge.p4"
#include "leaf.p4"
#include "queueing.p4"
#include "marking.p4"
#include "output.p4"

control FabricIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    arrival_t arrival;
    ends_t ends;
    port_t out_port = 0;

    apply {
        Admission.apply(hdr, meta, std, arrival);
        route_t came_by = arrival.from_host ? 0 : hdr.tag.route;
        if (!arrival.from_host && hdr.tag.kind == Kind.FLOOD) {
            FloodTransit.apply(hdr, std, arrival);
        } else if (!arrival.from_host && hdr.tag.route[7:0] != 0) {
            Follow.apply(hdr.tag, meta.in_port, out_port);
        } else {
            Bridging.apply(hdr, meta, std, arrival, ends);
            Leaf.apply(hdr, meta, std, arrival, ends, out_port);
        }
        Queueing.apply(hdr, meta, std, arrival, came_by, out_port);
    }
}

control FabricEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    cable_t cable = { false, 0, 0, 0, 0, 0, 0, 0 };

    apply {
        if (std.instance_type == NORMAL) {
            port_sent.count((bit<32>) std.egress_port);
        } else if (std.instance_type == INGRESS_CLONE) {
            if (!hdr.tag.isValid()) {
                RecirculateCheck.apply(hdr);
            }
            MakeProbe.apply(hdr, meta);
        }
        if ((port_t) std.egress_port == Port.CPU) {
            CpuPort.apply(hdr, meta, std);
            exit;
        }
        if (hdr.tag.isValid()) {  // all but the controller's own frames
            NoteEmptyQueue.apply(std);
            FindCable.apply(hdr, meta, std, cable);
            Load.apply(hdr, meta, std, cable);
            Marking.apply(hdr, std);
            if (hdr.int_md.isValid()) {
                IntHop.apply(hdr, meta, std, cable);
            }
        }
        Transmit.apply(hdr, meta, std, cable.to_switch);
    }
}

V1Switch(FabricParser(), NoChecksum(), FabricIngress(), FabricEgress(), NoChecksum(), FabricDeparser()) main;
