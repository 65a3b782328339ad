// The paths to each leaf.

// Gives the path that a number stands for. `in_turn` changes it to one by the leaf's next uplink, so that
// TTP links that start together spread out.
control Paths(in bit<16> far_leaf, in draw_t draw, inout candidates_t candidates) {
    register<bit<16>>(1) uplink_turn;

    bit<16> index;

    // Hops that all of a leaf's paths have in common are kept here, which lets leaves share lists: a
    // fat-tree needs two. Neighbours in a list leave by different uplinks.
    action path_list(bit<16> first, bit<16> count, bit<16> uplinks, route_t shared,
                     route_t spare, route_t other_spare, bit<16> lanes_first, bit<16> lanes,
                     path_number_t list_number) {
        candidates.first = first;
        candidates.count = count;
        candidates.uplinks = uplinks;
        candidates.shared = shared;
        candidates.spare = spare;
        candidates.other_spare = other_spare;
        candidates.lanes_first = lanes_first;
        candidates.lanes = lanes;
        candidates.list_number = list_number;
    }

    action path(route_t route, route_t alternate) {
        candidates.route = route | candidates.shared;
        candidates.alternate = alternate | candidates.shared;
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
        if (leaves.apply().hit) {
            // v1model has no remainder but that of a hash.
            bit<16> number = scale(draw.number, candidates.count);
            if (draw.for_lane) {
                hash(index, HashAlgorithm.identity, candidates.lanes_first, { draw.number }, candidates.lanes);
            } else if (draw.in_turn) {
                bit<16> turn;
                bit<16> uplink;
                uplink_turn.read(turn, 0);
                uplink_turn.write(0, turn + 1);
                hash(uplink, HashAlgorithm.identity, 16w0, { number }, candidates.uplinks);
                hash(turn, HashAlgorithm.identity, 16w0, { turn }, candidates.uplinks);
                bit<16> turned = number - uplink + turn;
                index = candidates.first + (turned < candidates.count ? turned : number);
            } else {
                index = candidates.first + number;
            }
            paths.apply();
        }
    }
}
