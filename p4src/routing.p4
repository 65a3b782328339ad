// The routing modes, a control each. A mode draws a number, and paths.p4 turns that into a path.

control Ecmp(in headers_t hdr, in settings_t settings, out bit<16> number) {
    apply {
        bit<32> flow;
        FlowHash.apply(hdr, settings.seed, flow);
        number = flow[31:16];
    }
}

control Spray(out bit<16> number) {
    apply {
        random(number, 0, 0xFFFF);
    }
}

control Flowlet(in headers_t hdr, in settings_t settings, in time_us_t now_us, out bit<16> number) {
    register<time_us_t>(FLOWLETS) flowlet_seen_us;
    register<bit<16>>(FLOWLETS)   flowlet_draw;

    apply {
        bit<32> flow;
        time_us_t seen_us;
        FlowHash.apply(hdr, settings.seed, flow);
        bit<32> flowlet = flow & (FLOWLETS - 1);
        flowlet_seen_us.read(seen_us, flowlet);
        flowlet_seen_us.write(flowlet, now_us);
        flowlet_draw.read(number, flowlet);
        if (now_us - seen_us > settings.flowlet_gap_us) {
            random(number, 0, 0xFFFF);
            flowlet_draw.write(flowlet, number);
        }
    }
}

// A PAYLOAD keeps its TTP link's path, which steering.p4 looks after. When a new one is needed, this says
// which of the other modes draws it.
control Adaptive(in headers_t hdr, in link_t link, in history_t history, inout draw_t draw) {
    apply {
        draw.routing = Routing.ECMP;
        if (hdr.tag.kind == Kind.DATA && link.tracked) {
            draw.wanted = history.route == 0 || history.rested;
            if (history.flags & INHERITED == 0) {
                draw.routing = Routing.SPRAY;
                draw.in_turn = true;
            }
        } else if (hdr.tag.kind == Kind.PLAIN && hdr.ttp.isValid()) {
            draw.routing = Routing.SPRAY;  // so a repeated OPEN or CLOSE gets round a dead cable
        }
    }
}

control Draw(in headers_t hdr, in settings_t settings, in time_us_t now_us, inout draw_t draw) {
    apply {
        if (draw.routing == Routing.ECMP) {
            Ecmp.apply(hdr, settings, draw.number);
        } else if (draw.routing == Routing.FLOWLET) {
            Flowlet.apply(hdr, settings, now_us, draw.number);
        } else {
            Spray.apply(draw.number);
        }
    }
}
