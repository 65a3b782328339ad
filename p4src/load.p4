// How busy each cable is. Time runs in epochs of some tens of frames. A TTP link that sends on a cable
// sets one of 64 bits there, so the bits of this epoch and the last count the links that are using it.
// Utilisation could not do this: it reads 100% whether one link fills the cable or four fight over it.

register<time_us_t>(PORTS) cable_epoch;
register<bit<64>>(PORTS)   cable_links;
register<bit<64>>(PORTS)   cable_links_before;
register<bit<32>>(PORTS)   cable_bytes;
register<bit<32>>(PORTS)   cable_bytes_before;

// A cable that has become slow carries so few frames that it looks empty. So one that has sent under 3/8 of
// its rate for a whole epoch, though a frame was waiting, gives a crowding of its own for a while.
// The controller reads how often that was so. Cell 0 counts for the whole switch.
register<time_us_t>(PORTS) cable_slow_until;
register<bit<32>>(PORTS)   cable_frames;
counter(PORTS, CounterType.packets) port_slow;
const time_us_t SLOW_EPOCHS = 256;
const bit<8> SLOW_CROWDING = 254;  // no count of TTP links gives this
const bit<64> SLOW_LOAD = 24;
// Of each microsecond. A port that is limited in frames, as BMv2's are, sends few bytes when it is full of ACKs.
const bit<64> SLOW_BUSY_PS = 875000;

bit<64> load_of(in bit<32> bytes, in cable_t cable) {
    return (bit<64>) bytes * (bit<64>) cable.load_per_byte >> (bit<8>) Unit.LOAD_FRACTION_BITS;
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

// Counts a frame on its cable, and tells data and probes what they met there.
control Load(inout headers_t hdr, in metadata_t meta, in standard_metadata_t std, in cable_t cable) {
    bit<32> port = (bit<32>) std.egress_port;
    bit<32> bytes;
    bit<64> links;

    apply {
        time_us_t epoch = std.egress_global_timestamp >> cable.epoch_shift;
        time_us_t seen;
        cable_epoch.read(seen, port);
        cable_bytes.read(bytes, port);
        bit<32> frames;
        cable_frames.read(frames, port);
        if (epoch != seen) {
            cable_links.read(links, port);
            cable_links_before.write(port, epoch == seen + 1 ? links : 0);
            cable_bytes_before.write(port, epoch == seen + 1 ? bytes : 0);
            cable_links.write(port, 0);
            cable_epoch.write(port, epoch);
            if (std.deq_timedelta >> cable.epoch_shift > 1 &&
                (epoch > seen + 1 || (load_of(bytes, cable) < SLOW_LOAD &&
                 (bit<64>) frames * (bit<64>) cable.frame_ps < SLOW_BUSY_PS << cable.epoch_shift))) {
                cable_slow_until.write(port, epoch + SLOW_EPOCHS);
                port_slow.count(port);
                port_slow.count(0);
            }
            bytes = 0;
            frames = 0;
        }
        cable_frames.write(port, frames + 1);
        cable_bytes.write(port, bytes + std.packet_length + (bit<32>) (bit<8>) Unit.WIRE_OVERHEAD_BYTES);

        bool data = hdr.tag.kind == Kind.DATA;
        if (cable.to_switch && (data || hdr.tag.kind == Kind.PROBE || hdr.tag.kind == Kind.CLAIM)) {
            bit<64> own = 64w1 << (bit<8>) (link_hash(hdr.ethernet.src, hdr.ethernet.dst, hdr.ttp.vc) >> 58);
            bit<64> before;
            cable_links.read(links, port);
            cable_links_before.read(before, port);
            if (hdr.tag.kind != Kind.PROBE) {
                cable_links.write(port, links | own);
            }
            links = (links | before) & ~own;
            if (links != 0 || cable.slowness != 0) {
                // A link alone on a cable of half the rate does as well as one of two on a full one.
                bit<8> others = count_bits(links);
                if (others < 9 && cable.slowness != 0) {
                    others = others + (others + 1) * cable.slowness;
                    others = others < 9 ? others : 9;
                }
                bit<8> sum = hdr.tag.crowding |+| (others > 15 ? 255 : others * others);
                if (hdr.tag.crowding != SLOW_CROWDING) {
                    hdr.tag.crowding = sum == SLOW_CROWDING ? sum - 1 : sum;
                }
            }
            if (std.deq_qdepth >= cable.queued_frames) {
                hdr.tag.queued = 1;
            }
            time_us_t slow_until;
            cable_slow_until.read(slow_until, port);
            if (epoch < slow_until) {
                hdr.tag.crowding = SLOW_CROWDING;
                hdr.tag.queued = 1;
            }
        }
        if (!data) {
            return;
        }

        if (hdr.ttp.congestion & Congestion.WANT_LOAD != 0) {
            cable_bytes_before.read(bytes, port);
            // As in HPCC, the queue counts as a share of the round trip, which the sender gives in `extension`.
            bit<64> wait_ps = (bit<64>) std.deq_qdepth * (bit<64>) cable.frame_ps;
            bit<64> load = load_of(bytes, cable) +
                           (wait_ps * (bit<64>) (1w1 ++ hdr.ttp.extension[2:0]) >>
                            ((hdr.ttp.extension >> 3) + (20 - (bit<8>) Unit.FULL_LOAD_BITS)));
            if (load > (bit<64>) hdr.tag.load) {
                hdr.tag.load = load > 255 ? 255 : (bit<8>) load;
            }
        }
        if (meta.link.tracked) {
            // Company is no reason to move without a queue, nor when it is past counting. A mark hints at
            // company that shares our bit.
            bit<8> crowding = hdr.tag.queued == 0 || hdr.tag.crowding == 255 ? 0 : hdr.tag.crowding;
            if (hdr.tag.crowding == 0 && hdr.ttp.congestion & Congestion.MARKED != 0) {
                crowding = 1;
            }
            link_feedback.write(meta.link.slot, crowding ++ hdr.tag.load);
        }
    }
}
