// ttpfabric's data plane. Every switch runs this; a leaf is one that has hosts.
//
// BMv2 interprets each statement and branch that a frame passes, and clears every variable for each frame.
// On the common frame's way, these each cost a few more: `?:`, `return`, a call beside `&&` or `||`, a header
// as a function's argument, and an index that is not a plain field.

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
#include "lanes.p4"
#include "load.p4"
#include "paths.p4"
#include "order.p4"
#include "failover.p4"
#include "steering.p4"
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

    apply {
        Admission.apply(hdr, meta, std, arrival);
        if (!arrival.from_host && hdr.tag.kind != Kind.FLOOD && hdr.tag.route[7:0] != 0) {
            route_t route = hdr.tag.route;
            Follow.apply(hdr.tag, route, meta.in_port, meta.out_port);
        } else if (!arrival.from_host && hdr.tag.kind == Kind.FLOOD) {
            FloodTransit.apply(hdr, std, arrival);
        } else {
            Bridging.apply(hdr, std, arrival, meta.in_port, meta.ends);
            Leaf.apply(hdr, meta, std, arrival);
        }
        Queueing.apply(hdr, meta, std, arrival);
    }
}

control FabricEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    cable_t cable;

    apply {
        if (std.instance_type == NORMAL) {
            port_sent.count((bit<32>) std.egress_port);
        } else if (std.instance_type == INGRESS_CLONE) {
            if (!hdr.tag.isValid()) {
                RecirculateCheck.apply(hdr);
            }
            MakeProbe.apply(hdr, meta);
        }
        if (hdr.tag.isValid() && (port_t) std.egress_port != Port.CPU) {
            FindCable.apply(hdr, meta, std, cable);
            MeasureCable.apply(std, cable);
            if (std.priority != Queue.CONTROL || hdr.tag.kind == Kind.PROBE || hdr.tag.kind == Kind.CLAIM) {
                Load.apply(hdr, meta, std, cable);
                Marking.apply(hdr, std, cable);
            }
            if (hdr.int_md.isValid()) {
                IntHop.apply(hdr, meta, std, cable);
            }
            Transmit.apply(hdr, meta, cable);
        } else if ((port_t) std.egress_port == Port.CPU) {
            CpuPort.apply(hdr, meta, std);
        } else {
            TransmitOwnFrame.apply(hdr, std);
        }
    }
}

V1Switch(FabricParser(), NoChecksum(), FabricIngress(), FabricEgress(), NoChecksum(), FabricDeparser()) main;
