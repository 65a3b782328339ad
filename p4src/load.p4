// How busy each cable is. Time runs in epochs of some tens of frames. A TTP link that sends on a cable
// sets one of 64 bits there, so the bits of this epoch and the last count the links that are using it.
// Utilisation could not do this: it reads 100% whether one link fills the cable or four fight over it.

register<time_us_t>(PORTS) cable_epoch;
register<bit<64>>(PORTS)   cable_links;
register<bit<64>>(PORTS)   cable_links_before;
register<bit<64>>(PORTS)   cable_sent_earlier;  // cable_sent when the epoch began
register<bit<32>>(PORTS)   cable_bytes_before;

// A cable that has become slow carries so few frames that it looks empty. So one that has sent under 3/8 of
// its rate for a whole epoch, though a frame was waiting, gives a crowding of its own for a while.
// The controller reads how often that was so. Cell 0 counts for the whole switch.
register<time_us_t>(PORTS) cable_slow_until;
counter(PORTS, CounterType.packets) port_slow;
const time_us_t SLOW_EPOCHS = 256;
const bit<8> SLOW_CROWDING = 254;  // no count of TTP links gives this
const bit<64> SLOW_LOAD = 24;
// Of each microsecond. A port that is limited in frames, as BMv2's are, sends few bytes when it is full of ACKs.
const bit<64> SLOW_BUSY_PS = 875000;

bit<64> load_of(in bit<32> bytes, in bit<32> load_per_byte) {
    return (bit<64>) bytes * (bit<64>) load_per_byte >> (bit<8>) Unit.LOAD_FRACTION_BITS;
}

bit<8> count_bits(in bit<64> bits) {
    bit<64> pairs = bits - ((bits >> 1) & 0x5555555555555555);
    bit<64> nibbles = (pairs & 0x3333333333333333) + ((pairs >> 2) & 0x3333333333333333);
    return (bit<8>) ((((nibbles + (nibbles >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101) >> 56);
}

control LinksOnCable(in port_t port, in time_us_t epoch, out bit<8> count) {
    apply {
        time_us_t seen;
        bit<64> links;
        bit<64> before;
        cable_epoch.read(seen, (bit<32>) port);
        cable_links.read(links, (bit<32>) port);
        cable_links_before.read(before, (bit<32>) port);
        count = count_bits(epoch == seen ? links | before : (epoch == seen + 1 ? links : 0));
    }
}

// Counts a frame on its cable. The first of an epoch sums up the last one.
control MeasureCable(in standard_metadata_t std, in cable_t cable) {
    apply {
        time_us_t epoch = std.egress_global_timestamp >> cable.epoch_shift;
        time_us_t seen;
        bit<64> sent;
        cable_epoch.read(seen, cable.port);
        CountSent.apply(std, cable.port, sent);
        if (epoch != seen) {
            bit<64> links = 0;
            bit<64> lately = 0;
            if (epoch == seen + 1) {
                cable_links.read(links, cable.port);
                cable_sent_earlier.read(lately, cable.port);
                lately = sent - lately;
            }
            cable_links_before.write(cable.port, links);
            cable_bytes_before.write(cable.port, lately[63:32]);
            cable_links.write(cable.port, 0);
            cable_sent_earlier.write(cable.port, sent);
            cable_epoch.write(cable.port, epoch);
            bit<64> load = load_of(lately[63:32], cable.load_per_byte);
            if (std.deq_timedelta >> cable.epoch_shift > 1 && load < SLOW_LOAD &&
                (bit<64>) lately[31:0] * (bit<64>) cable.frame_ps < SLOW_BUSY_PS << cable.epoch_shift) {
                cable_slow_until.write(cable.port, epoch + SLOW_EPOCHS);
                port_slow.count(cable.port);
                port_slow.count(0);
            }
        }
    }
}

// Tells a frame of the other TTP links on its cable.
control Crowding(inout tag_t tag, in standard_metadata_t std, in cable_t cable, in bit<64> links,
                 in bit<64> own) {
    apply {
        bit<64> before;
        time_us_t slow_until;
        cable_links_before.read(before, cable.port);
        cable_slow_until.read(slow_until, cable.port);
        bit<64> company = (links | before) & ~own;
        if (std.egress_global_timestamp >> cable.epoch_shift < slow_until) {
            tag.crowding = SLOW_CROWDING;
            tag.queued = 1;
        } else if ((company != 0 || cable.slowness != 0) && tag.crowding != SLOW_CROWDING) {
            // A link alone on a cable of half the rate does as well as one of two on a full one.
            bit<8> others = count_bits(company);
            if (others < 9 && cable.slowness != 0) {
                others = others + (others + 1) * cable.slowness;
                others = others < 9 ? others : 9;
            }
            bit<8> sum = tag.crowding |+| (others > 15 ? 255 : others * others);
            tag.crowding = sum == SLOW_CROWDING ? sum - 1 : sum;
        }
        if (std.deq_qdepth >= cable.queued_frames) {
            tag.queued = 1;
        }
    }
}

// Tells data and probes what they met on their cable. A lane never moves, so it only leaves its bit.
control Load(inout headers_t hdr, in metadata_t meta, in standard_metadata_t std, in cable_t cable) {
    apply {
        bool data = hdr.tag.kind == Kind.DATA;
        bool on_lane = is_on_lane(hdr.ttp.on_lane, hdr.ttp.signature);
        bool wants_load = data && hdr.ttp.congestion & Congestion.WANT_LOAD != 0;
        if (cable.to_switch && (data || hdr.tag.kind == Kind.PROBE || hdr.tag.kind == Kind.CLAIM)) {
            bit<64> hashed = link_hash(hdr.ethernet.src, hdr.ethernet.dst, hdr.ttp.vc);
            bit<64> own = 64w1 << (bit<8>) (hashed >> 58);
            bit<64> links;
            cable_links.read(links, cable.port);
            cable_links.write(cable.port, links | own * (bit<64>) (bit<1>) (hdr.tag.kind != Kind.PROBE));
            if (!on_lane) {
                Crowding.apply(hdr.tag, std, cable, links, own);
            }
        }
        if (wants_load) {
            bit<32> bytes;
            cable_bytes_before.read(bytes, cable.port);
            // As in HPCC, the queue counts as a share of the round trip, which the sender gives in `extension`.
            bit<64> wait_ps = (bit<64>) std.deq_qdepth * (bit<64>) cable.frame_ps;
            bit<64> load = load_of(bytes, cable.load_per_byte) +
                           (wait_ps * (bit<64>) (1w1 ++ hdr.ttp.extension[2:0]) >>
                            ((hdr.ttp.extension >> 3) + (20 - (bit<8>) Unit.FULL_LOAD_BITS)));
            if (load > (bit<64>) hdr.tag.load) {
                hdr.tag.load = load > 255 ? 255 : (bit<8>) load;
            }
        }
        if (meta.to_host && meta.link.tracked && (wants_load || (data && !on_lane))) {
            // Company is no reason to move without a queue, nor when it is past counting. A mark hints at
            // company that shares our bit.
            bit<8> crowding = hdr.tag.crowding;
            if (crowding == 0 && hdr.ttp.congestion & Congestion.MARKED != 0) {
                crowding = 1;
            } else if (hdr.tag.queued == 0 || crowding == 255) {
                crowding = 0;
            }
            link_feedback.write(meta.link.slot, crowding ++ hdr.tag.load);
        }
    }
}
