// What a leaf remembers of each TTP link of its hosts.

register<bit<40>>(LINK_SLOTS)   link_owner;
register<time_us_t>(LINK_SLOTS) link_used_us;

// The direction away from this leaf.
register<bit<8>>(LINK_SLOTS)    link_flags;
register<route_t>(LINK_SLOTS)   link_route;
register<route_t>(LINK_SLOTS)   link_target;    // where it goes once it is safe to move
register<route_t>(LINK_SLOTS)   link_shunned;   // its placed path, since that failed
register<bit<32>>(LINK_SLOTS)   link_newest_id;
register<time_us_t>(LINK_SLOTS) link_sent_us;
register<time_us_t>(LINK_SLOTS) link_moved_us;
register<time_us_t>(LINK_SLOTS) link_probed_us;
register<time_us_t>(LINK_SLOTS) link_sampled_us;
register<time_us_t>(LINK_SLOTS) link_checked_us;
register<bit<32>>(LINK_SLOTS)   link_bytes;
register<bit<8>>(LINK_SLOTS)    link_crowding;

// The direction towards it.
register<route_t>(LINK_SLOTS)   link_way_back;
register<bit<32>>(LINK_SLOTS)   link_fence_stamp;
register<time_us_t>(LINK_SLOTS) link_fence_us;  // when it was last needed; 0 for no fence
// The latest PAYLOAD's crowding and load. TTP links with no slot write to a spare one.
const bit<32> SPARE_SLOT = LINK_SLOTS;
register<bit<16>>(LINK_SLOTS + 1) link_feedback;

// link_flags
const bit<8> NUMBERED  = 0x01;  // link_newest_id is of this life of the TTP link
const bit<8> SENT_ONCE = 0x02;  // the last PAYLOAD was no replay, so only it can cause its ACK
const bit<8> EMPTY     = 0x04;  // nothing is in flight
const bit<8> PLACED    = 0x08;
const bit<8> INHERITED = 0x10;  // it may have frames in flight on its hashed path
const bit<8> CHECKED   = 0x20;  // nothing has come back by its path since a CHECK took it
const bit<8> FENCING   = 0x40;  // it left a path that was not empty, and no ACK has come by the new one

// An index rather than a hash: up to 341 hosts, 8 to a leaf, no two TTP links meet in a slot, and
// up to 1,024 hosts no two on the same virtual channel.
bit<32> slot_of(in port_t near_port, in bit<16> far_number, in bit<8> vc) {
    return ((bit<32>) far_number + (bit<32>) near_port * 1024 + (bit<32>) vc * 341) & (LINK_SLOTS - 1);
}

// A TTP link that finds its slot taken keeps no state, and so stays on its hashed path.
control FindLink(in ttp_t ttp, in ends_t ends, in settings_t settings, in time_us_t now_us,
                 out link_t link) {
    apply {
        link = { true, slot_of(ends.near_port, ends.far_number, ttp.vc) };
        bit<40> identity = ends.near_number ++ ends.far_number ++ ttp.vc;  // hosts count from 1
        bit<40> owner;
        link_owner.read(owner, link.slot);
        if (owner != identity) {
            time_us_t used_us;
            link_used_us.read(used_us, link.slot);
            if (ends.far_number == 0 || (owner != 0 && now_us - used_us < settings.evict_us)) {
                link.tracked = false;
                events.count(Event.UNTRACKED);
                return;
            }
            link_owner.write(link.slot, identity);
            link_flags.write(link.slot, owner == 0 ? EMPTY : INHERITED);
            link_route.write(link.slot, 0);
            link_target.write(link.slot, 0);
            link_shunned.write(link.slot, 0);
            link_way_back.write(link.slot, 0);
            link_fence_us.write(link.slot, 0);
        }
        link_used_us.write(link.slot, now_us);
    }
}

control TakeRoute(in link_t link, in route_t route, in time_us_t now_us) {
    apply {
        link_route.write(link.slot, route);
        link_moved_us.write(link.slot, now_us);
        link_crowding.write(link.slot, 0);
    }
}
