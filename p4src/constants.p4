// Numbers of the wire formats and of the pipeline. Those in an enum reach Python through P4Info.

typedef bit<48> mac_t;
typedef bit<8>  port_t;
typedef bit<8>  tenant_t;
typedef bit<48> time_us_t;
// A path, as the egress port at each switch but the last: the first in the low byte, then zeros.
typedef bit<48> route_t;
typedef bit<16> path_number_t;

enum bit<16> EtherType {
    IPV4 = 0x0800,
    IPV6 = 0x86DD,
    TAG  = 0x88B5,  // IEEE's first local experimental type
    LLDP = 0x88CC,
    TTP  = 0x9AC6
}

const bit<8>  IP_TCP       = 6;
const bit<8>  IP_UDP       = 17;
const bit<16> TTP_UDP_PORT = 420;

enum bit<6> Opcode {
    OPEN = 0, OPEN_ACK = 1, OPEN_NACK = 2, CLOSE = 3, CLOSE_ACK = 4, CLOSE_NACK = 5,
    PAYLOAD = 6, ACK = 7, NACK = 8, NACK_FULL = 9, NACK_NOLINK = 10,
    CHECK = 48  // ours: a sender asks its leaf whether the path is alive. Only on a lane does it reach a host.
}

// Bits of TTP's congestion byte.
enum bit<8> Congestion {
    MARKED    = 0x01,  // PAYLOAD: it met a queue
    ECHO      = 0x02,  // ACK: the PAYLOAD was marked
    DRAIN     = 0x04,  // ACK: let everything in flight be acknowledged before sending more
    WANT_LOAD = 0x08,  // PAYLOAD and its ACK: put the bottleneck's load in the ACK
    TRIMMED   = 0x10,  // NACK: a switch made it, for a PAYLOAD that can't get through
    WANT_LANES = 0x20  // OPEN: put the number of paths in `extension`
}

enum bit<32> Magic {
    // In TTP's tx, rx and epoch fields: the sender understands the congestion byte.
    SIGNATURE  = 0x74746646,
    INT_DOMAIN = 0x7474
}

enum bit<48> Mac {
    CONTROLLER      = 0x025454000000,  // it asks from this address whether a host is still there
    CONTROLLER_NODE = 0x98ED5C000000   // Tesla's module answers to the node with the same low 24 bits
}

enum bit<8> Unit {
    FULL_LOAD_BITS      = 6,   // a full cable has a load of 1 << 6
    LOAD_FRACTION_BITS  = 24,  // of load_per_byte in cable_t
    WIRE_OVERHEAD_BYTES = 24   // a frame's checksum, preamble and gap
}

// What a tagged frame is.
enum bit<4> Kind {
    PLAIN       = 0,
    FLOOD       = 1,
    DATA        = 2,  // a TTP PAYLOAD
    REPLY       = 3,  // a TTP answer, on the way that its question came
    PROBE       = 4,  // measures a path
    CLAIM       = 5,  // a probe that counts as the TTP link about to move there
    PROBE_REPLY = 6
}

// Weighted ECMP is ECMP over a list in which the controller repeats paths.
enum bit<8> Routing { ECMP = 0, FLOWLET = 1, SPRAY = 2, ADAPTIVE = 3 }

// The higher goes first.
enum bit<3> Queue { BULK = 0, VC0 = 1, VC1 = 2, CONTROL = 3 }

enum bit<8> Punt { LLDP = 0, UNKNOWN_HOST = 1, REPORT = 2 }

enum bit<32> Drop {
    MALFORMED      = 0,   // cut off inside a header, or from a group address
    FORGED_TAG     = 1,   // a tag from a host
    FORGED_LLDP    = 2,   // a discovery frame from a host
    UNTAGGED       = 3,   // no tag from a switch
    UNKNOWN_SOURCE = 4,   // not yet learned at this port; the controller gets it
    UNKNOWN_HOST   = 5,   // it reached a leaf that doesn't have its destination
    SAME_PORT      = 6,
    OTHER_TENANT   = 7,
    TENANT_RATE    = 8,
    NO_PATH        = 9,
    STALE_PATH     = 10,  // its route leads out of the fabric
    OFF_TREE       = 11,  // a flood on a cable outside the tree, or out of hops
    PUNT_RATE      = 12,
    OVERTAKEN      = 13   // it was left on a path that failed, and later frames have been delivered
}

enum bit<32> Event {
    MOVE_PLACED   = 0,  // onto the controller's path
    MOVE_ADAPTED  = 1,  // onto a path that a probe found emptier
    MOVE_RESTED   = 2,  // after a pause
    MOVE_FAILOVER = 3,
    PROBE_SENT    = 4,
    MARKED        = 5,
    TRIMMED       = 6,
    UNTRACKED     = 7   // a TTP frame whose link found no free slot
}

enum bit<16> Replication {
    FLOOD_GROUP    = 1,
    // Sessions below this one copy to the port of their number.
    REPORT_SESSION = 255
}

enum bit<8> Port { CPU = 255 }

const bit<32> PORTS      = 256;
const bit<32> TENANTS    = 256;
const bit<32> HOSTS      = 40960;
const bit<32> OWN_HOSTS  = 16384;
const bit<32> LEAVES     = 4096;
const bit<32> PATHS      = 32768;
const bit<32> PLACEMENTS = 16384;
const bit<32> LINK_SLOTS = 16384;
const bit<32> FLOWLETS   = 4096;

const bit<8> FLOOD_HOPS = 32;

// standard_metadata.instance_type
const bit<32> NORMAL        = 0;
const bit<32> INGRESS_CLONE = 1;
const bit<32> EGRESS_CLONE  = 2;
const bit<32> RECIRCULATED  = 4;

// Field lists: the metadata that a clone keeps.
const bit<8> FOR_PROBE  = 1;
const bit<8> FOR_REPORT = 2;
