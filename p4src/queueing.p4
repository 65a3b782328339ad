// Whether a port's bulk queue was nearly full when a frame last left it. Only egress sees queues.
register<bit<1>>(PORTS) port_full;

// In egress, before anything can drop the frame: else a port could stay full for ever, and trim all.
control NoteEmptyQueue(in standard_metadata_t std) {
    apply {
        if (std.deq_qdepth == 0 && std.priority == Queue.BULK) {
            port_full.write((bit<32>) std.egress_port, 0);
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
                 in arrival_t arrival, in route_t came_by, inout port_t out_port) {
    apply {
        bit<8> vc = hdr.ttp.on_lane == 1 ? hdr.ttp.vc & 3 : hdr.ttp.vc;
        if (!hdr.ttp.isValid()) {
            std.priority = Queue.BULK;
        } else if (hdr.tag.kind != Kind.DATA) {
            std.priority = Queue.CONTROL;
        } else if (vc < 2) {
            std.priority = vc == 0 ? Queue.VC0 : Queue.VC1;
        } else {
            bit<1> full;
            port_full.read(full, (bit<32>) out_port);
            if (full == 1 && hdr.ttp_shim.isValid() && hdr.ttp.signature == Magic.SIGNATURE) {
                route_t back = arrival.from_host ? 0 : way_back(came_by, meta.in_port);
                TurnIntoNack.apply(hdr, meta, back);
                std.priority = Queue.CONTROL;
                out_port = meta.in_port;
            }
        }
        Send.apply(std, out_port);
    }
}
