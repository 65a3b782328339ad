// What the stages tell each other.

struct arrival_t {
    bool from_host;
    bool on_tree;
}

// A frame's two hosts as a leaf sees them: the near one is its own, the far one is anywhere.
// Ports and numbers count from 1, so 0 means that the host is unknown.
struct ends_t {
    port_t   near_port;
    bit<16>  near_number;
    tenant_t near_tenant;
    bit<16>  far_leaf;
    port_t   far_port;
    bit<16>  far_number;
    tenant_t far_tenant;
}

struct link_t {
    bool    tracked;  // the slot is this TTP link's own
    bit<32> slot;
}

// What a PAYLOAD finds in its link's slot.
struct history_t {
    bit<8>  flags;
    route_t route;
    bool    rested;  // its path is empty, and has been for a while
}

// How a frame's path is to be drawn, if it needs one.
struct draw_t {
    bool    wanted;
    bit<8>  routing;
    bool    in_turn;
    bool    for_lane;
    bit<16> number;
}

// Paths to the far leaf, for whoever needs one.
struct candidates_t {
    bit<16> first;        // of the list in the table `paths`
    bit<16> count;
    bit<16> uplinks;
    route_t shared;       // hops that all of them have
    bit<16> lanes_first;  // of the list for lanes
    bit<16> lanes;        // and its length
    path_number_t list_number;
    route_t route;
    route_t alternate;    // leaves by another uplink than `route`
    route_t spare;        // these two share no cable, so one survives any cut
    route_t other_spare;
}

struct settings_t {
    bit<8>    routing;
    bit<16>   leaf;
    bit<32>   seed;
    bit<8>    epoch_shift;
    path_number_t first_path_number;  // above those that the leaf gave out before it last started
    time_us_t quiet_us;         // a TTP link whose path has been empty for this long draws another
    time_us_t check_us;         // the least wait for a CHECK that the leaf made of a replay
    time_us_t evict_us;         // a TTP link silent for this long may lose its slot
    time_us_t flowlet_gap_us;
    time_us_t sample_us;
    time_us_t probe_us;
    time_us_t dwell_us;         // the least stay on a path, before a move to one no emptier
    bit<8>    sideways_chance;  // of such a move, in 256ths for each probe
}

// The cable that a frame leaves on.
struct cable_t {
    bit<32>   port;
    bool      to_switch;
    tenant_t  tenant;
    bit<32>   node;
    bit<8>    epoch_shift;
    bit<32>   load_per_byte;   // of an epoch, in 1/64ths << 24
    bit<48>   frame_ps;        // the time of a full PAYLOAD
    bit<19>   queued_frames;   // a queue this long is worth looking for another path
    bit<8>    slowness;        // the fastest cable is this much faster: 1 for twice the rate. At most 9
}

// v1model starts all of this at zero, which a local variable would need a statement for.
struct metadata_t {
    @field_list(FOR_PROBE) port_t    in_port;
    @field_list(FOR_PROBE) time_us_t now_us;
    bit<32> in_index;     // std.ingress_port, as registers and counters want it
    bit<32> out_port;
    bool    discovering;  // nothing has been found at the ingress port yet
    bool    to_host;      // this leaf has looked up the destination, and it is behind the egress port
    bool    trimmed;

    // At a leaf.
    ends_t        ends;
    settings_t    settings;
    link_t        link;
    history_t     history;
    draw_t        draw;
    candidates_t  candidates;
    route_t       route;
    path_number_t path_number;
    bool          placed;

    @field_list(FOR_PROBE) route_t probe_route;
    @field_list(FOR_PROBE) Kind    probe_kind;
    @field_list(FOR_PROBE) bit<2>  check_turn;
    @field_list(FOR_REPORT) port_t  report_port;
    @field_list(FOR_REPORT) bit<32> report_node;
}
