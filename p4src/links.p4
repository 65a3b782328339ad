// What a leaf remembers of each TTP link of its hosts.

register<bit<40>>(LINK_SLOTS)   link_owner;
register<time_us_t>(LINK_SLOTS) link_used_us;

// The direction away from this leaf.
register<bit<8>>(LINK_SLOTS)        link_flags;
register<route_t>(LINK_SLOTS)       link_route;
register<path_number_t>(LINK_SLOTS) link_path_number;
register<route_t>(LINK_SLOTS)       link_target;     // where it goes once its path is empty
register<route_t>(LINK_SLOTS)       link_held_down;  // its placed path, since that failed
register<route_t>(LINK_SLOTS)       link_given_up;   // its placed path, since it left that for an emptier one
register<bit<17>>(LINK_SLOTS)       link_list;       // a 1, then the number of the list that has its path; or 0
register<bit<32>>(LINK_SLOTS)       link_newest_id;
register<bit<32>>(LINK_SLOTS)       link_last_mark;  // what the ACK of its last PAYLOAD will repeat
register<time_us_t>(LINK_SLOTS)     link_emptied_us;
register<time_us_t>(LINK_SLOTS)     link_moved_us;
register<time_us_t>(LINK_SLOTS)     link_probed_us;
register<time_us_t>(LINK_SLOTS)     link_sampled_us;
register<time_us_t>(LINK_SLOTS)     link_checked_us;
register<bit<32>>(LINK_SLOTS)       link_bytes;
register<bit<8>>(LINK_SLOTS)        link_crowding;
register<bit<8>>(LINK_SLOTS)        link_move;       // a count of its moves, then 1 + the latest's Event

// The direction towards it.
register<route_t>(LINK_SLOTS) link_way_back;
register<bit<17>>(LINK_SLOTS) link_fence;     // a 1, then the newest path number seen; or 0
register<bit<16>>(LINK_SLOTS) link_feedback;  // the latest PAYLOAD's crowding and load

// link_flags
const bit<8> KNOWS_IDS = 0x01;  // link_newest_id is of this life of the TTP link
const bit<8> SENT_ONCE = 0x02;  // only the last PAYLOAD can cause an ACK with link_last_mark
const bit<8> EMPTY     = 0x04;  // nothing is in flight
const bit<8> PLACED    = 0x08;  // it follows its placement
const bit<8> INHERITED = 0x10;  // it may have frames in flight on its hashed path
const bit<8> CHECKED   = 0x20;  // nothing has come back by its path since a CHECK took it
const bit<8> SUSPECT   = 0x40;  // and a later CHECK has been sent by other paths

struct search_t {
    bit<40> identity;
    bit<40> owner;  // of `slot`
    bit<32> slot;
}

// A TTP link has one candidate slot in each of five parts of the registers, and takes the first that is
// free. Parts that halve in size leave 0.03% of TTP links with none when half of the slots are taken. The
// first part is small, so that a leaf with few TTP links touches little memory.
struct slots_t {
    bit<32> first;
    bit<32> second;
    bit<32> third;
    bit<32> fourth;
    bit<32> fifth;
}

bit<32> slot_in(in bit<32> start, in bit<32> size, in bit<16> hashed) {
    return start + ((bit<32>) hashed & (size - 1));
}

// No slot is ever emptied, so the first free one ends the search.
control Search(inout search_t search, in bit<32> slot) {
    apply {
        if (search.owner != search.identity && search.owner != 0) {
            search.slot = slot;
            link_owner.read(search.owner, slot);
        }
    }
}

control TakeIfSilent(inout link_t link, in bit<32> slot, in time_us_t now_us, in time_us_t evict_us) {
    apply {
        time_us_t used_us;
        link_used_us.read(used_us, slot);
        if (now_us - used_us >= evict_us) {
            link = { true, slot };
        }
    }
}

control TakeSlot(in link_t link, in bit<40> identity, in bit<40> owner, in settings_t settings) {
    apply {
        link_owner.write(link.slot, identity);
        link_flags.write(link.slot, owner == 0 ? EMPTY : INHERITED);
        link_route.write(link.slot, 0);
        link_path_number.write(link.slot, settings.first_path_number);
        link_target.write(link.slot, 0);
        link_held_down.write(link.slot, 0);
        link_given_up.write(link.slot, 0);
        link_list.write(link.slot, 0);
        link_bytes.write(link.slot, 0);
        link_move.write(link.slot, 0);
        link_way_back.write(link.slot, 0);
        link_fence.write(link.slot, 0);
        link_feedback.write(link.slot, 0);
    }
}

// A TTP link that finds no slot keeps no state, and so stays on its hashed path.
control FindLink(in bit<40> identity, in settings_t settings, in time_us_t now_us, inout link_t link) {
    apply {
        bit<64> hashed = mix(mix((bit<64>) identity));
        bit<40> owner;
        link.slot = slot_in(0, LINK_SLOTS / 16, hashed[15:0]);
        link_owner.read(owner, link.slot);
        link.tracked = owner == identity;
        if (!link.tracked) {
            search_t search = { identity, owner, link.slot };
            slots_t slots = {
                search.slot,
                slot_in(LINK_SLOTS / 2, LINK_SLOTS / 2, hashed[25:10]),
                slot_in(LINK_SLOTS / 4, LINK_SLOTS / 4, hashed[38:23]),
                slot_in(LINK_SLOTS / 8, LINK_SLOTS / 8, hashed[50:35]),
                slot_in(LINK_SLOTS / 16, LINK_SLOTS / 16, hashed[63:48])
            };
            Search.apply(search, slots.second);
            Search.apply(search, slots.third);
            Search.apply(search, slots.fourth);
            Search.apply(search, slots.fifth);
            link = { search.owner == identity || search.owner == 0, search.slot };
            if (!link.tracked) {
                TakeIfSilent.apply(link, slots.fifth, now_us, settings.evict_us);
                TakeIfSilent.apply(link, slots.fourth, now_us, settings.evict_us);
                TakeIfSilent.apply(link, slots.third, now_us, settings.evict_us);
                TakeIfSilent.apply(link, slots.second, now_us, settings.evict_us);
                TakeIfSilent.apply(link, slots.first, now_us, settings.evict_us);
            }
            if (!link.tracked) {
                events.count(Event.UNTRACKED);
            } else if (search.owner != identity) {
                TakeSlot.apply(link, identity, search.owner, settings);
            }
        }
        if (link.tracked) {
            link_used_us.write(link.slot, now_us);
        }
    }
}

// The TTP link's next sample tells the controller why it moved.
control NoteMove(in link_t link, in bit<32> cause) {
    apply {
        bit<8> move;
        link_move.read(move, link.slot);
        link_move.write(link.slot, (move[7:3] + 1) ++ (cause[2:0] + 1));
        events.count(cause);
    }
}

control TakeRoute(in link_t link, in route_t route, in time_us_t now_us) {
    apply {
        link_route.write(link.slot, route);
        link_moved_us.write(link.slot, now_us);
        link_crowding.write(link.slot, 0);
    }
}
