// The paths to each leaf.

// Gives the path that a number stands for. `in_turn` changes it to one by the leaf's next uplink, so that
// TTP links that start together spread out.
control Paths(in bit<16> far_leaf, in bit<16> drawn, in draw_t draw, out candidates_t candidates) {
    register<bit<16>>(1) uplink_turn;

    bit<16> index = 0;
    bit<16> lanes_index = 0;
    bit<16> path_count = 0;
    bit<16> uplink_count = 0;
    route_t shared_hops = 0;

    // Hops that all of a leaf's paths have in common are kept here, which lets leaves share lists: a
    // fat-tree needs two. Neighbours in a list leave by different uplinks.
    action path_list(bit<16> first, bit<16> count, bit<16> uplinks, route_t shared,
                     route_t spare, route_t other_spare, bit<16> lanes_first, bit<16> lanes,
                     path_number_t list_number) {
        index = first;
        lanes_index = lanes_first;
        candidates.lanes = lanes;
        candidates.list_number = list_number;
        path_count = count;
        uplink_count = uplinks;
        shared_hops = shared;
        candidates.spare = spare;
        candidates.other_spare = other_spare;
    }

    action path(route_t route, route_t alternate) {
        candidates.route = route | shared_hops;
        candidates.alternate = alternate | shared_hops;
    }

    table leaves {
        key = { far_leaf: exact @name("leaf"); }
        actions = { path_list; @defaultonly NoAction; }
        const default_action = NoAction;
        size = LEAVES;
    }

    table paths {
        key = { index: exact @name("index"); }
        actions = { path; @defaultonly NoAction; }
        const default_action = NoAction;
        size = PATHS;
    }

    apply {
        candidates = { 0, 0, 0, 0, 0, 0 };
        if (leaves.apply().miss) {
            return;
        }
        bit<16> number = scale(drawn, path_count);
        if (draw.for_lane) {
            index = lanes_index;
            hash(number, HashAlgorithm.identity, 16w0, { drawn }, candidates.lanes);
        } else if (draw.in_turn) {
            bit<16> turn;
            bit<16> uplink;
            uplink_turn.read(turn, 0);
            uplink_turn.write(0, turn + 1);
            // v1model has no remainder but that of a hash.
            hash(uplink, HashAlgorithm.identity, 16w0, { number }, uplink_count);
            hash(turn, HashAlgorithm.identity, 16w0, { turn }, uplink_count);
            number = number - uplink + turn < path_count ? number - uplink + turn : number;
        }
        index = index + number;
        paths.apply();
    }
}
