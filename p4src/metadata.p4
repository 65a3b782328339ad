// What the stages tell each other.

struct link_t {
    bool    tracked;  // the slot is this TTP link's own
    bit<32> slot;
}

// From ingress to egress.
struct metadata_t {
    @field_list(FOR_PROBE) port_t    in_port;
    @field_list(FOR_PROBE) time_us_t now_us;
    bool    to_host;   // this leaf has looked up the destination, and it is behind the egress port
    bool    trimmed;
    link_t  link;      // where its ACK will look for feedback
    @field_list(FOR_PROBE) route_t probe_route;
    @field_list(FOR_PROBE) Kind    probe_kind;
    @field_list(FOR_PROBE) bit<2>  check_turn;
    @field_list(FOR_REPORT) port_t  report_port;
    @field_list(FOR_REPORT) bit<32> report_node;
}

struct arrival_t {
    bool from_host;
    bool on_tree;
}

// A frame's two hosts as a leaf sees them: the near one is its own, the far one is anywhere.
struct ends_t {
    port_t  near_port;
    bit<16> near_number;
    bit<16> far_leaf;
    port_t  far_port;
    bit<16> far_number;
}

// How a frame's path is to be drawn, if it needs one.
struct draw_t {
    bool   wanted;
    bit<8> routing;
    bool   in_turn;
    bool   for_lane;
}

// Paths to the far leaf, for whoever needs one.
struct candidates_t {
    route_t route;
    route_t alternate;  // leaves by another uplink than `route`
    route_t spare;      // these two share no cable, so one survives any cut
    route_t other_spare;
    bit<16> lanes;      // the length of the list for lanes
    path_number_t list_number;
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
    bool     to_switch;
    tenant_t tenant;
    bit<32>  node;
    bit<8>   epoch_shift;
    bit<32>  load_per_byte;   // of an epoch, in 1/64ths << 24
    bit<48>  frame_ps;        // the time of a full PAYLOAD
    bit<19>  queued_frames;   // a queue this long is worth looking for another path
    bit<8>   slowness;        // the fabric's fastest cable is this much faster: 1 for twice the rate. At most 9
}
