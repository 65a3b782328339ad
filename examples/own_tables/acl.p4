// An access list for TTP frames from hosts. policy.py fills it, and says how to build it.
control Acl(in headers_t hdr, in metadata_t meta, inout standard_metadata_t std, in arrival_t arrival) {
    action permit() {}

    action deny() {
        mark_to_drop(std);
        exit;
    }

    table acl {
        key = {
            meta.in_port           : exact    @name("port");
            hdr.ethernet.src       : ternary  @name("src");
            hdr.ethernet.dst       : lpm      @name("dst");
            hdr.ttp.vc             : range    @name("vc");
            (bit<6>) hdr.ttp.opcode: optional @name("opcode");
        }
        actions = { permit; deny; }
        default_action = permit;
        size = 1024;
    }

    apply {
        if (arrival.from_host && hdr.ttp.isValid()) {
            acl.apply();
        }
    }
}
