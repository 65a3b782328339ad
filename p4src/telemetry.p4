// INT-MD 2.1 on sampled PAYLOAD frames, and Telemetry Report 2.0 from their last leaf.

const bit<8>  INT_HOPS = 7;
const bit<5>  INT_HOP_WORDS = 4;
const bit<16> INT_INSTRUCTIONS = 0xF000;  // node, ports, hop latency, queue
const bit<16> INT_LINK_BYTES = 0x8000;    // our domain's source-only instruction
// Any frame of our endpoints. With the tag and seven hops of INT, it still fits an MTU of 8,600.
const bit<32> LONGEST_SAMPLE_BYTES = 8400;
// Ethernet, the tag, the shim, and TTPoE's headers in either form.
const bit<8>  REPORTED_HEADER_WORDS = 18;
const bit<32> REPORT_PREFIX_BYTES = 6 + 12;  // packet_in_t and report_t

register<bit<22>>(1) report_sequence;

// Samples by time, so a slow TTP link is seen as soon as a fast one, and on reaching its placement. The
// domain's flags tell of its latest move, and end with its path number, which rises at a failover.
control IntSource(inout headers_t hdr, in standard_metadata_t std, in link_t link, in settings_t settings,
                  in path_number_t path_number, in bool new_path) {
    apply {
        bit<32> bytes;
        time_us_t sampled_us;
        link_bytes.read(bytes, link.slot);
        bytes = bytes + std.packet_length;
        link_bytes.write(link.slot, bytes);
        link_sampled_us.read(sampled_us, link.slot);
        bool due = std.ingress_global_timestamp - sampled_us >= settings.sample_us ||
                   (new_path && settings.routing == Routing.ADAPTIVE);
        if (due && settings.sample_us != 0 && std.packet_length <= LONGEST_SAMPLE_BYTES) {
            link_sampled_us.write(link.slot, std.ingress_global_timestamp);
            bit<8> move;
            link_move.read(move, link.slot);
            hdr.tag.has_int = 1;
            hdr.int_shim = { 4 };
            hdr.int_md = { 2, 0, 0, 0, 0, INT_HOP_WORDS, INT_HOPS, INT_INSTRUCTIONS,
                           (bit<16>) (bit<32>) Magic.INT_DOMAIN, INT_LINK_BYTES,
                           move ++ (bit<8>) path_number };
            hdr.int_source = { bytes };
        }
    }
}

control RemoveInt(inout headers_t hdr) {
    apply {
        hdr.int_shim.setInvalid();
        hdr.int_md.setInvalid();
        hdr.int_hop.setInvalid();
        hdr.int_source.setInvalid();
        hdr.int_stack.setInvalid();
    }
}

// Every switch adds its hop. The last one also takes INT off, and clones the frame for its report.
control IntHop(inout headers_t hdr, inout metadata_t meta, in standard_metadata_t std, in cable_t cable) {
    apply {
        if (hdr.int_md.remaining_hops == 0) {
            hdr.int_md.hops_exceeded = 1;
        } else {
            hdr.int_hop = { cable.node, (bit<16>) meta.in_port, (bit<16>) std.egress_port,
                            (bit<32>) (std.egress_global_timestamp - std.ingress_global_timestamp),
                            (bit<8>) std.priority, (bit<24>) std.deq_qdepth };
            hdr.int_md.remaining_hops = hdr.int_md.remaining_hops - 1;
            hdr.int_shim.words = hdr.int_shim.words + (bit<8>) INT_HOP_WORDS;
        }
        if (!cable.to_switch) {
            RemovePathNumber.apply(hdr);
            hdr.kept_tag = hdr.tag;
            hdr.kept_int_shim = hdr.int_shim;
            hdr.kept_int_md = hdr.int_md;
            hdr.kept_int_hop = hdr.int_hop;
            hdr.kept_int_source = hdr.int_source;
            hdr.kept_int_stack = hdr.int_stack;
            RemoveInt.apply(hdr);
            meta.report_port = (port_t) std.egress_port;
            meta.report_node = cable.node;
            clone_preserving_field_list(CloneType.E2E, (bit<32>) (bit<16>) Replication.REPORT_SESSION,
                                        FOR_REPORT);
        }
    }
}

// An "inner only" report: the frame's headers as they would have left a transit switch.
control MakeReport(inout headers_t hdr, in metadata_t meta) {
    apply {
        hdr.ethernet.ether_type = EtherType.TAG;
        hdr.tag = hdr.kept_tag;
        hdr.int_shim = hdr.kept_int_shim;
        hdr.int_md = hdr.kept_int_md;
        hdr.int_hop = hdr.kept_int_hop;
        hdr.int_source = hdr.kept_int_source;
        hdr.int_stack = hdr.kept_int_stack;

        bit<22> sequence;
        report_sequence.read(sequence, 0);
        report_sequence.write(0, sequence + 1);
        bit<8> words = REPORTED_HEADER_WORDS + hdr.int_shim.words;
        hdr.packet_in = { Punt.REPORT, meta.report_port, 0 };
        hdr.report = { 2, 0, sequence, meta.report_node, 0, 3, words, 0, 0, 0, 1, 0, 0 };
        truncate(REPORT_PREFIX_BYTES + (bit<32>) words * 4);
    }
}
