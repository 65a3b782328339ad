// Order by construction. A TTP link's first leaf numbers its paths: the number rises whenever the link
// leaves a path that may not be empty. Its last leaf drops any frame with an older number than one that it
// has seen. No clock takes part, so no delay can reorder a frame.

// At the first leaf. Most TTP links never leave number 0, and their frames are spared the header.
control AskForFence(inout headers_t hdr, in path_number_t number) {
    apply {
        hdr.tag.fence = 1;
        if (number != 0) {
            hdr.tag.has_number = 1;
            hdr.path = { number };
        }
    }
}

control NumberPath(inout headers_t hdr, in link_t link, out path_number_t number) {
    apply {
        link_path_number.read(number, link.slot);
        AskForFence.apply(hdr, number);
    }
}

bool is_older(in path_number_t number, in path_number_t other) {
    return number - other >= 0x8000;
}

// At the last leaf. Gives the newest number so far, which is the frame's own unless it was overtaken.
control Fence(in path_number_t number, in link_t link, out path_number_t newest) {
    apply {
        bit<17> fence;
        link_fence.read(fence, link.slot);
        newest = fence[15:0];
        bool is_newer = is_older(newest, number);
        if (fence == 0 || is_newer) {
            newest = number;
            link_fence.write(link.slot, 1w1 ++ number);
        }
    }
}
