// Wire formats. docs/reference/pipeline.md draws them.

@controller_header("packet_in")
header packet_in_t {
    Punt    reason;
    port_t  port;
    bit<32> frames_received;  // on that port, this frame included
}

@controller_header("packet_out")
header packet_out_t {
    port_t port;
    bit<8> as_received;  // 0: send it out of the port; 1: handle it as if it had come in there
}

// Never sent. p4c writes an enum into P4Info only if something that the controller sees has its type.
@controller_header("constants")
header constants_t {
    EtherType   ether_type;
    Opcode      opcode;
    Congestion  congestion;
    Magic       magic;
    Mac         mac;
    Unit        unit;
    Kind        kind;
    Routing     routing;
    Queue       queue;
    Drop        drop;
    Event       event;
    Replication replication;
    Port        port;
    bit<3>      padding;
}

header ethernet_t {
    @format(MAC_ADDRESS) mac_t dst;
    @format(MAC_ADDRESS) mac_t src;
    EtherType ether_type;
}

// The start of the controller's LLDP frames.
header lldp_t {
    bit<168> tlvs;         // chassis, port, time to live, and the head of our own TLV
    bit<32>  frames_sent;  // by that port, this frame included
}

// On every frame between the first leaf and the last.
header tag_t {
    Kind    kind;
    bit<1>  has_int;
    bit<1>  queued;      // it waited behind other frames for a fabric cable
    bit<1>  fence;       // the last leaf is to check its path number
    bit<1>  has_number;  // if not, that number is 0
    bit<8>  crowding;    // over the path's cables, the sum of (other TTP links on it) squared
    bit<8>  load;        // the bottleneck's, in 1/64ths; in a flood, the tenant
    route_t route;       // in a flood, the hops left
    EtherType ether_type;
}

header path_t {
    path_number_t number;
}

header int_shim_t {
    bit<8> words;  // of the INT-MD header and its stack
}

// INT 2.1
header int_md_t {
    bit<4>  version;
    bit<1>  discard;
    bit<1>  hops_exceeded;
    bit<1>  mtu_exceeded;
    bit<12> reserved;
    bit<5>  hop_words;
    bit<8>  remaining_hops;
    bit<16> instructions;
    bit<16> domain;
    bit<16> domain_instructions;
    bit<16> domain_flags;
}

header int_hop_t {
    bit<32> node;
    bit<16> ingress_port;
    bit<16> egress_port;
    bit<32> latency_us;
    bit<8>  queue;
    bit<24> queue_frames;
}

// Source-only metadata of our domain, after the first hop's.
header int_source_t {
    bit<32> link_bytes;  // that this TTP link has sent into the fabric; wraps
}

// The earlier hops, newest first: at most six, and the source's word.
header int_stack_t {
    varbit<800> words;
}

// Telemetry Report 2.0: the group header, and one individual report.
header report_t {
    bit<4>  version;
    bit<6>  hardware;
    bit<22> sequence;
    bit<32> node;
    bit<4>  report_type;
    bit<4>  inner_type;
    bit<8>  words;
    bit<8>  metadata_words;
    bit<1>  dropped;
    bit<1>  congested;
    bit<1>  tracked;
    bit<1>  intermediate;
    bit<4>  reserved;
}

header ipv4_t {
    bit<4>  version;
    bit<4>  header_words;
    bit<6>  dscp;
    bit<2>  ecn;
    bit<16> length;
    bit<16> identification;
    bit<2>  flags;
    bit<14> fragment;  // "more fragments" and the offset
    bit<8>  ttl;
    bit<8>  protocol;
    bit<16> checksum;
    bit<32> src;
    bit<32> dst;
}

header ipv6_t {
    bit<4>  version;
    bit<6>  dscp;
    bit<2>  ecn;
    bit<20> flow_label;
    bit<16> length;
    bit<8>  next_header;
    bit<8>  hop_limit;
    bit<64> src_high;
    bit<64> src_low;
    bit<64> dst_high;
    bit<64> dst_low;
}

// The start of TCP and of UDP.
header ports_t {
    bit<16> src;
    bit<16> dst;
}

header udp_t {
    bit<16> length;
    bit<16> checksum;
}

// TTPoE's type header and shim, which IPv4 and UDP may replace.
header ttp_shim_t {
    bit<16> format;
    bit<16> total_length;
    bit<64> padding_high;
    bit<64> padding_low;
    bit<24> src_node;
    bit<24> dst_node;
    bit<16> length;
}

header ttp_t {
    bit<1>  on_lane;  // then the six high bits of `vc` number the lane
    bit<1>  has_chunk;
    Opcode  opcode;
    bit<8>  vc;
    bit<32> signature;  // tx, rx and epoch
    bit<8>  congestion;
    bit<16> reserved;
    bit<8>  extension;
    bit<32> txid;
    bit<32> rxid;
}

struct headers_t {
    constants_t  constants;
    packet_out_t packet_out;
    packet_in_t  packet_in;
    report_t     report;
    ethernet_t   ethernet;
    lldp_t       lldp;
    tag_t        tag;
    path_t       path;
    int_shim_t   int_shim;
    int_md_t     int_md;
    int_hop_t    int_hop;
    int_source_t int_source;
    int_stack_t  int_stack;
    ipv4_t       ipv4;
    ipv6_t       ipv6;
    ports_t      ports;
    udp_t        udp;
    ttp_shim_t   ttp_shim;
    ttp_t        ttp;

    // Never emitted. The last leaf sets these aside, so that its report has what the host's frame lost.
    tag_t        kept_tag;
    int_shim_t   kept_int_shim;
    int_md_t     kept_int_md;
    int_hop_t    kept_int_hop;
    int_source_t kept_int_source;
    int_stack_t  kept_int_stack;
}
