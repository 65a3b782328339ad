// Whether a port's bulk queue was nearly full when a frame last left it. Only egress sees queues.
register<bit<1>>(PORTS) port_full;

// In egress, even for a frame that is dropped: else a port could stay full for ever, and trim all.
control NoteEmptyQueue(in standard_metadata_t std, in cable_t cable) {
    apply {
        if (std.deq_qdepth == 0 && std.priority == Queue.BULK) {
            port_full.write(cable.port, 0);
        }
    }
}

const bit<32> SHORTEST_FRAME_BYTES = 64;
const bit<32> TAG_BYTES = 11;

control TurnIntoNack(inout headers_t hdr, inout metadata_t meta, in route_t back) {
    apply {
        bit<32> id = hdr.ttp.txid;
        SwapAddresses.apply(hdr.ethernet);
        SwapNodes.apply(hdr);
        hdr.ttp_shim.total_length = 46;
        hdr.ttp_shim.length = 26;
        hdr.ttp.opcode = Opcode.NACK;
        hdr.ttp.congestion = Congestion.TRIMMED;
        hdr.ttp.txid = hdr.ttp.rxid;
        hdr.ttp.rxid = id;
        hdr.tag = { Kind.REPLY, 0, 0, 0, 0, 0, 0, back >> 8, EtherType.TTP };
        hdr.path.setInvalid();
        RemoveInt.apply(hdr);
        meta.trimmed = true;
        meta.to_host = back == 0;
        events.count(Event.TRIMMED);
    }
}

// Picks the queue. A PAYLOAD that would likely be dropped there goes back to its sender as a NACK.
control Queueing(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std,
                 in arrival_t arrival) {
    apply {
        bit<8> vc = hdr.ttp.vc & ~((bit<8>) hdr.ttp.on_lane * 0xFC);
        if (hdr.ttp.isValid() && hdr.tag.kind != Kind.DATA) {
            std.priority = Queue.CONTROL;
            Send.apply(std, meta.out_port);
        } else if (hdr.ttp.isValid() && vc < 2) {
            std.priority = vc == 0 ? Queue.VC0 : Queue.VC1;
            Send.apply(std, meta.out_port);
        } else {
            bit<1> full;
            port_full.read(full, meta.out_port);
            if (full == 1 && hdr.ttp_shim.isValid() && hdr.ttp.signature == Magic.SIGNATURE) {
                // In transit, the route has been shifted already.
                route_t came_by = meta.to_host ? hdr.tag.route : hdr.tag.route << 8;
                route_t back = arrival.from_host ? 0 : way_back(came_by, meta.in_port);
                TurnIntoNack.apply(hdr, meta, back);
                std.priority = Queue.CONTROL;
                meta.out_port = (bit<32>) meta.in_port;
            }
            Send.apply(std, meta.out_port);
        }
    }
}
