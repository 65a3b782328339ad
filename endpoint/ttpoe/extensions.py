"""What our endpoints add to TTPoE, for those who read frames. Only a frame with our signature has any."""

from ttpoe import wire


def vc_and_lane(opcode_byte: int, vc_byte: int, signature: int) -> tuple[int, int]:
    """Lanes count from 1, and 0 is none."""
    if opcode_byte & wire.ON_LANE and signature == wire.SIGNATURE:
        return vc_byte & 3, 1 + (vc_byte >> 2)
    return vc_byte, 0
