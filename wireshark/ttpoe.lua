-- Wireshark dissectors for TTPoE, and for ttpfabric's tag, INT-MD 2.1 and Telemetry Report 2.0.
--
--   wireshark -X lua_script:wireshark/ttpoe.lua capture.pcap
--
-- or copy this file to the personal Lua plugins folder that Help > About > Folders names.

local TTP_ETHERTYPE, TAG_ETHERTYPE = 0x9AC6, 0x88B5
local TTP_UDP_PORT, REPORT_UDP_PORT = 420, 32766
local SIGNATURE = 0x74746646
local INT_DOMAIN, INT_INSTRUCTIONS = 0x7474, 0xF000

local SHIM_BYTES, TYPE_AND_SHIM_BYTES, TRANSPORT_BYTES = 8, 28, 18
local OFFER_BYTES, CHUNK_BYTES, LONG_CHUNK_BYTES = 8, 8, 36
local TAG_BYTES, PATH_BYTES, INT_BYTES, HOP_BYTES, REPORT_BYTES = 11, 2, 13, 16, 12

local OPCODES = {
    [0] = "OPEN", "OPEN_ACK", "OPEN_NACK", "CLOSE", "CLOSE_ACK", "CLOSE_NACK",
    "PAYLOAD", "ACK", "NACK", "NACK_FULL", "NACK_NOLINK",
    [48] = "CHECK",
}
local VCS = { [0] = "low-priority request", "high-priority request", "data" }
local CONGESTION_BITS = { "MARKED", "ECHO", "DRAIN", "WANT_LOAD", "TRIMMED", "WANT_LANES" }
local CHUNK_FLAGS = { "LONG", "REPEAT", "COMMIT", "ABORT", "VOID", "READ" }
local KINDS = { [0] = "PLAIN", "FLOOD", "DATA", "REPLY", "PROBE", "CLAIM", "PROBE_REPLY" }
local REPORT_TYPES = { [0] = "inner only", "INT", "IOAM" }
local INNER_TYPES = { [0] = "none", "TLV", "domain specific", "Ethernet", "IPv4", "IPv6" }

local ethertypes = DissectorTable.get("ethertype")
local ethernet, data = Dissector.get("eth_withoutfcs"), Dissector.get("data")

-- Registers the fields of one header. A row is {filter name, label, offset, bytes}, with `mask`, `names`,
-- `hex` or `raw` where they apply. Returns a function that adds them all to a tree.
local function header(proto, prefix, rows)
    local fields = {}
    for index, row in ipairs(rows) do
        local name, label = prefix .. "." .. row[1], row[2]
        local bits = row[4] > 4 and 64 or 8 * row[4]
        fields[index] = row.raw and ProtoField.bytes(name, label)
            or ProtoField["uint" .. bits](name, label, row.hex and base.HEX or base.DEC, row.names, row.mask)
        proto.fields[name] = fields[index]
    end
    return function(tree, tvb, offset)
        for index, row in ipairs(rows) do
            tree:add(fields[index], tvb(offset + row[3], row[4]))
        end
    end
end

local ttpoe = Proto("ttpoe", "Tesla Transport Protocol over Ethernet")
local ttp = Proto("ttpoe_transport", "TTP transport header")
local tag = Proto("ttptag", "ttpfabric tag")
local int = Proto("intmd", "In-band Network Telemetry, MD")
local report = Proto("intreport", "Telemetry Report")

local severity, group = expert.severity, expert.group
local cut_off = ProtoExpert.new("ttpoe.cut_off", "Cut off inside a header", group.MALFORMED, severity.ERROR)
local bad_opcode = ProtoExpert.new("ttpoe.bad_opcode", "Unknown opcode", group.PROTOCOL, severity.WARN)
local refusal = ProtoExpert.new("ttpoe.refusal", "Negative acknowledgement", group.SEQUENCE, severity.NOTE)
ttpoe.experts = { cut_off, bad_opcode, refusal }

local payload_len = ProtoField.uint16("ttpoe.payload_len", "Payload length")
local payload = ProtoField.bytes("ttpoe.payload", "Payload")
local link_bytes = ProtoField.uint32("intmd.link_bytes", "Bytes that the TTP link has sent")
local vc_field = ProtoField.uint8("ttpoe.vc", "Virtual channel", base.DEC, VCS)
local lane_field = ProtoField.uint8("ttpoe.lane", "Lane")
ttpoe.fields = { payload_len, payload, vc_field, lane_field }
int.fields = { link_bytes }

local add_shim = header(ttpoe, "ttpoe", {
    { "subtype", "Subtype", 0, 1, mask = 0xC0 },
    { "version", "Version", 0, 1, mask = 0x30 },
    { "words", "Header words", 0, 1, mask = 0x0F },
    { "gateway", "Gateway", 1, 1, mask = 0x80 },
    { "total_length", "Total length", 2, 2 },
    { "src_node", "Source node", 20, 3 },
    { "dst_node", "Destination node", 23, 3 },
    { "length", "Length", 26, 2 },
})

local add_transport = header(ttpoe, "ttpoe", {
    { "opcode", "Opcode", 0, 1, mask = 0x3F, names = OPCODES },
    { "signature", "Tx, rx and epoch", 2, 4, hex = true, names = { [SIGNATURE] = "ttpfabric" } },
    { "congestion", "Congestion", 6, 1, hex = true },
    { "marked", "Marked", 6, 1, mask = 0x01 },
    { "reserved", "Reserved", 7, 2 },
    { "extension", "Extension", 9, 1, hex = true },
    { "txid", "TxID", 10, 4 },
    { "rxid", "RxID", 14, 4 },
})

-- Other endpoints leave garbage in these bits.
local add_signed_bits = header(ttpoe, "ttpoe", {
    { "echo", "Echo", 6, 1, mask = 0x02 },
    { "drain", "Drain", 6, 1, mask = 0x04 },
    { "want_load", "Want load", 6, 1, mask = 0x08 },
    { "trimmed", "Trimmed", 6, 1, mask = 0x10 },
    { "want_lanes", "Want lanes", 6, 1, mask = 0x20 },
    { "on_lane", "On a lane", 0, 1, mask = 0x80 },
    { "has_chunk", "Has a chunk", 0, 1, mask = 0x40 },
})

local add_offer = header(ttpoe, "ttpoe.offer", {
    { "session", "Session", 0, 4, hex = true },
    { "lanes", "Lanes", 4, 1 },
    { "payload_bytes", "Largest payload", 6, 2 },
})

local add_chunk = header(ttpoe, "ttpoe.chunk", {
    { "flags", "Flags", 0, 1, hex = true },
    { "slot", "Slot", 1, 1 },
    { "generation", "Generation", 2, 2 },
    { "index", "Index", 4, 4 },
})

local add_write = header(ttpoe, "ttpoe.chunk", {
    { "key", "Key", 8, 8, hex = true },
    { "start", "Start in the buffer", 16, 6 },
    { "stride", "Bytes a chunk", 22, 2 },
    { "size", "Size of the transfer", 24, 8 },
    { "note", "Note", 32, 4 },
})

local add_tag = header(tag, "ttptag", {
    { "kind", "Kind", 0, 1, mask = 0xF0, names = KINDS },
    { "has_int", "Has INT", 0, 1, mask = 0x08 },
    { "queued", "Queued", 0, 1, mask = 0x04 },
    { "fence", "Fence", 0, 1, mask = 0x02 },
    { "has_number", "Has a path number", 0, 1, mask = 0x01 },
    { "crowding", "Crowding", 1, 1 },
    { "load", "Load in 64ths", 2, 1 },
    { "route", "Route (the next port is last)", 3, 6, raw = true },
    { "ether_type", "EtherType", 9, 2, hex = true },
})
local add_path = header(tag, "ttptag", { { "path_number", "Path number", 0, 2 } })

local add_int = header(int, "intmd", {
    { "words", "Words of header and stack", 0, 1 },
    { "version", "Version", 1, 1, mask = 0xF0 },
    { "discard", "Discard", 1, 1, mask = 0x08 },
    { "hops_exceeded", "Hop count exceeded", 1, 1, mask = 0x04 },
    { "mtu_exceeded", "MTU exceeded", 1, 1, mask = 0x02 },
    { "hop_words", "Words a hop", 3, 1, mask = 0x1F },
    { "remaining_hops", "Remaining hops", 4, 1 },
    { "instructions", "Instructions", 5, 2, hex = true },
    { "domain", "Domain", 7, 2, hex = true },
    { "domain_instructions", "Domain's instructions", 9, 2, hex = true },
    { "domain_flags", "Domain's flags", 11, 2, hex = true },
})

local add_hop = header(int, "intmd.hop", {
    { "node", "Node", 0, 4 },
    { "ingress_port", "Ingress port", 4, 2 },
    { "egress_port", "Egress port", 6, 2 },
    { "latency_us", "Latency in microseconds", 8, 4 },
    { "queue", "Queue", 12, 1 },
    { "queue_frames", "Frames in the queue", 13, 3 },
})

local add_report = header(report, "intreport", {
    { "version", "Version", 0, 4, mask = 0xF0000000 },
    { "hardware", "Hardware", 0, 4, mask = 0x0FC00000 },
    { "sequence", "Sequence", 0, 4, mask = 0x003FFFFF },
    { "node", "Node", 4, 4 },
    { "report_type", "Report type", 8, 1, mask = 0xF0, names = REPORT_TYPES },
    { "inner_type", "Inner type", 8, 1, mask = 0x0F, names = INNER_TYPES },
    { "words", "Words", 9, 1 },
    { "metadata_words", "Words of metadata", 10, 1 },
    { "dropped", "Dropped", 11, 1, mask = 0x80 },
    { "congested", "Congested", 11, 1, mask = 0x40 },
    { "tracked", "Tracked", 11, 1, mask = 0x20 },
    { "intermediate", "Intermediate", 11, 1, mask = 0x10 },
})

local function flag_cut_off(tree)
    tree:add(ttpoe):add_proto_expert_info(cut_off)
end

-- A protocol's own tree, or nil if the frame ends inside its header.
local function open_tree(tree, proto, tvb, offset, size)
    if offset + size <= tvb:len() then
        return tree:add(proto, tvb(offset, size))
    end
    flag_cut_off(tree)
end

-- Wireshark flags a malformed inner frame itself, and then raises an error that would look like ours.
local function dissect_inner(dissector, tvb, offset, pinfo, root)
    pcall(dissector.call, dissector, tvb(offset):tvb(), pinfo, root)
end

-- These two return words for the summary. `held` bytes are there from `offset`.
local function dissect_offer(tvb, tree, offset, held)
    if held < OFFER_BYTES or tvb(offset + 6, 2):uint() == 0 then
        return ""
    end
    add_offer(tree:add(tvb(offset, OFFER_BYTES), "Offer"), tvb, offset)
    return string.format(", offer lanes=%d payload=%d", tvb(offset + 4, 1):uint(), tvb(offset + 6, 2):uint())
end

local function dissect_chunk(tvb, tree, offset, held)
    if held < CHUNK_BYTES then
        return ""
    end
    local is_long = tvb(offset, 1):bitfield(7, 1) == 1 and held >= LONG_CHUNK_BYTES
    local chunk = tree:add(tvb(offset, is_long and LONG_CHUNK_BYTES or CHUNK_BYTES), "Chunk")
    add_chunk(chunk, tvb, offset)
    if is_long then
        add_write(chunk, tvb, offset)
    end
    local words = string.format(", chunk %.0f", tvb(offset + 4, 4):uint())
    for index, name in ipairs(CHUNK_FLAGS) do
        if tvb(offset, 1):bitfield(8 - index, 1) == 1 then
            words = words .. " " .. name
        end
    end
    return words
end

local function dissect_transport(tvb, pinfo, tree, offset, size)
    local opcode = OPCODES[tvb(offset, 1):bitfield(2, 6)]
    local signed = tvb(offset + 2, 4):uint() == SIGNATURE
    add_transport(tree, tvb, offset)
    local vc, lane = tvb(offset + 1, 1):uint(), nil
    if signed then
        add_signed_bits(tree, tvb, offset)
        if tvb(offset, 1):bitfield(0, 1) == 1 then
            vc, lane = vc % 4, 1 + math.floor(vc / 4)
            tree:add(lane_field, tvb(offset + 1, 1), lane)
        end
    end
    tree:add(vc_field, tvb(offset + 1, 1), vc)
    size = math.max(size, 0)
    tree:add(payload_len, size):set_generated()
    local held = math.min(size, tvb:len() - offset - TRANSPORT_BYTES)
    if held > 0 then
        tree:add(payload, tvb(offset + TRANSPORT_BYTES, held))
    end
    if not opcode then
        tree:add_proto_expert_info(bad_opcode)
    elseif opcode:find("NACK") then
        tree:add_proto_expert_info(refusal)
    end

    local summary = string.format("%s vc=%d%s txid=%.0f rxid=%.0f len=%d", opcode or "INVALID",
        vc, lane and " lane=" .. lane or "", tvb(offset + 10, 4):uint(), tvb(offset + 14, 4):uint(), size)
    for index = 1, signed and #CONGESTION_BITS or 1 do
        if tvb(offset + 6, 1):bitfield(8 - index, 1) == 1 then
            summary = summary .. " " .. CONGESTION_BITS[index]
        end
    end
    local after = offset + TRANSPORT_BYTES
    if signed and tvb(offset, 1):bitfield(1, 1) == 1 then
        summary = summary .. dissect_chunk(tvb, tree, after, held)
    elseif signed and size == 0 and (opcode == "OPEN" or opcode == "OPEN_ACK") then
        summary = summary .. dissect_offer(tvb, tree, after, tvb:len() - after)
    end
    tree:append_text(", " .. summary)
    pinfo.cols.protocol = "TTPoE"
    pinfo.cols.info = summary
end

function ttpoe.dissector(tvb, pinfo, root)
    local tree = open_tree(root, ttpoe, tvb, 0, TYPE_AND_SHIM_BYTES + TRANSPORT_BYTES)
    if tree then
        add_shim(tree, tvb, 0)
        dissect_transport(tvb, pinfo, tree, TYPE_AND_SHIM_BYTES, tvb(26, 2):uint() - SHIM_BYTES - TRANSPORT_BYTES)
    end
end

-- Over UDP there is no shim. The tree is still ttpoe's, so that one filter finds both framings.
function ttp.dissector(tvb, pinfo, root)
    local tree = open_tree(root, ttpoe, tvb, 0, TRANSPORT_BYTES)
    if tree then
        dissect_transport(tvb, pinfo, tree, 0, tvb:reported_len() - TRANSPORT_BYTES)
    end
end

-- Returns where the stack ends, or nil.
local function dissect_int(tvb, root, offset)
    local size = offset < tvb:len() and math.max(1 + 4 * tvb(offset, 1):uint(), INT_BYTES) or INT_BYTES
    local tree = open_tree(root, int, tvb, offset, size)
    if not tree then
        return nil
    end
    add_int(tree, tvb, offset)
    local stack, stack_end = offset + INT_BYTES, offset + size
    local has_bytes = tvb(offset + 7, 2):uint() == INT_DOMAIN and tvb(offset + 9, 1):bitfield(0, 1) == 1
        and stack_end > stack
    if has_bytes then
        stack_end = stack_end - 4
    end
    if tvb(offset + 5, 2):uint() == INT_INSTRUCTIONS and 4 * tvb(offset + 3, 1):bitfield(3, 5) == HOP_BYTES then
        for hop = stack, stack_end - HOP_BYTES, HOP_BYTES do
            local title = string.format("Hop at node %.0f, %d frames queued", tvb(hop, 4):uint(),
                tvb(hop + 13, 3):uint())
            add_hop(tree:add(tvb(hop, HOP_BYTES), title), tvb, hop)
        end
    end
    if has_bytes then
        tree:add(link_bytes, tvb(stack_end, 4))
    end
    return offset + size
end

function tag.dissector(tvb, pinfo, root)
    pinfo.cols.protocol = "TTPTAG"
    local tree = open_tree(root, tag, tvb, 0, TAG_BYTES)
    if not tree then
        return
    end
    add_tag(tree, tvb, 0)
    local offset, note = TAG_BYTES, KINDS[tvb(0, 1):bitfield(0, 4)] or "INVALID"
    if tvb(0, 1):bitfield(7, 1) == 1 then
        if tvb:len() < offset + PATH_BYTES then
            return flag_cut_off(root)
        end
        add_path(tree, tvb, offset)
        offset = offset + PATH_BYTES
    end
    if tvb(0, 1):bitfield(4, 1) == 1 then
        offset, note = dissect_int(tvb, root, offset), note .. ", INT"
    end
    if offset == tvb:len() then
        flag_cut_off(root)
    elseif offset then
        local inner = ethertypes:get_dissector(tvb(9, 2):uint()) or data
        dissect_inner(inner, tvb, offset, pinfo, root)
    end
    pinfo.cols.info:append(" [" .. note .. "]")
end

function report.dissector(tvb, pinfo, root)
    local tree = open_tree(root, report, tvb, 0, REPORT_BYTES)
    if not tree then
        return
    end
    add_report(tree, tvb, 0)
    local inner_only_ethernet = tvb(8, 1):uint() == 0x03
    if tvb:len() > REPORT_BYTES then
        local inner = inner_only_ethernet and ethernet or data
        dissect_inner(inner, tvb, REPORT_BYTES, pinfo, root)
    end
    pinfo.cols.protocol = "INT report"
    pinfo.cols.info:prepend(string.format("Report from node %.0f: ", tvb(4, 4):uint()))
end

ethertypes:add(TTP_ETHERTYPE, ttpoe)
ethertypes:add(TAG_ETHERTYPE, tag)
DissectorTable.get("udp.port"):add(TTP_UDP_PORT, ttp)
DissectorTable.get("udp.port"):add(REPORT_UDP_PORT, report)
