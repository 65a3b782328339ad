// Spreads the lanes between two hosts evenly over their paths, with no state for any lane. Lane n takes the
// n-th path of a list, from a start that is the same in both directions. The controller repeats a path in
// that list to give it more lanes, and numbers each list, so that order.p4 can fence off the one before.

const bit<16> MOST_LANES = 64;

bool is_on_lane(in bit<1> on_lane, in bit<32> signature) {
    return on_lane == 1 && signature == Magic.SIGNATURE;
}

// All spread lanes between two hosts on a VC share one slot, for their fence, feedback and telemetry.
bit<8> slot_vc(in bit<8> vc, in bool spread) {
    return vc | (bit<8>) (bit<1>) spread * 0xFC;
}

control Spread(in headers_t hdr, in settings_t settings, inout draw_t draw) {
    apply {
        bit<64> pair = (bit<64>) (hdr.ethernet.src + hdr.ethernet.dst) ^ (settings.seed ++ 32w0);
        draw.number = (bit<16>) (mix(mix(pair)) >> 49) + (bit<16>) hdr.ttp.vc[7:2];
        draw.for_lane = true;
    }
}

// Tells the receiver of an OPEN how many lanes would cover the paths.
control OfferLanes(inout ttp_t ttp, in bit<16> lanes) {
    apply {
        if (ttp.opcode == Opcode.OPEN && ttp.signature == Magic.SIGNATURE &&
            ttp.congestion & Congestion.WANT_LANES != 0) {
            ttp.extension = (bit<8>) (lanes < MOST_LANES ? lanes : MOST_LANES);
        }
    }
}
