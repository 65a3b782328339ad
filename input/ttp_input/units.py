"""Quantities as people write them: 100G, 1us, 2MB, 5%."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal

from ttp_input.errors import InputError, shown

_QUANTITY = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?)\s*(\S*)\s*", re.ASCII | re.I)
_PREFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_BINARY_PREFIXES = {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
_RATES = {
    prefix + unit: factor
    for prefix, factor in (_PREFIXES | _BINARY_PREFIXES).items()
    for unit in ("", "b", "bit", "bps", "b/s", "bit/s")
}
_SIZES = {
    prefix + unit: factor for prefix, factor in (_PREFIXES | _BINARY_PREFIXES).items() for unit in ("", "b")
}
PICOSECONDS = {"ps": 1, "ns": 10**3, "us": 10**6, "\u03bcs": 10**6, "ms": 10**9, "s": 10**12}


def _quantity(value: object, units: Mapping[str, int | Decimal], what: str) -> Decimal:
    text = str(value)
    match = _QUANTITY.fullmatch(text.replace("_", "")) if len(text) < 64 else None
    if match is None or match[2].casefold() not in units:
        raise InputError(f"{shown(value)} is not {what}")
    if Decimal(match[1]) < 0:
        raise InputError(f"{shown(value)} is negative")
    return Decimal(match[1]) * units[match[2].casefold()]


def rate_bps(value: object) -> int:
    """Bits a second. As in ns-3, `Bps` and `B/s` are bytes a second, unless all is in capitals."""
    text = str(value).strip()
    if re.search(r"(?i:[kmgt]i?)B$", text):
        raise InputError(f"{shown(value)} is a size; write a rate as 100Gb/s in bits, or 100GB/s in bytes")
    in_bytes = text.endswith(("Bps", "B/s"))
    rate = round(_quantity(value, _RATES, "a rate such as 100G or 25Gbps") * (8 if in_bytes else 1))
    if not 1000 <= rate <= 10**13:
        raise InputError(f"the rate {shown(value)} is outside 1 kb/s to 10 Tb/s; write 100G for 100 Gb/s")
    return rate


def time_ps(value: object) -> int:
    """Only zero may go without a unit."""
    units = PICOSECONDS | {"": 0} if str(value).strip() in ("0", "0.0") else PICOSECONDS
    time = round(_quantity(value, units, "a time with its unit, such as 500ns, 1us or 20ms"))
    if time > 86_400 * PICOSECONDS["s"]:
        raise InputError(f"the time {shown(value)} is over a day")
    return time


def duration_ps(value: object) -> int:
    """A time in which something is to happen."""
    if (time := time_ps(value)) == 0:
        raise InputError(f"the time {shown(value)} must be above 0")
    return time


def delay_ns(value: object) -> int:
    delay = round(time_ps(value) / 1000)
    if delay > 10**9:
        raise InputError(f"the delay {shown(value)} is over a second")
    return delay


def size_bytes(value: object) -> int:
    """A small `b` after a capital prefix is how bits are written. Text in one case tells nothing."""
    size = _quantity(value, _SIZES, "a size such as 1500, 64KB or 2MiB")
    if re.search(r"[KMGT]i?b$", text := str(value).strip()):
        raise InputError(
            f"{shown(value)} is in bits, but a size is in bytes; write {text[:-1]}B, or {size / 8:f} for "
            "that many bits"
        )
    if not 1 <= size <= 10**12 or size != size.to_integral_value():
        raise InputError(f"the size {shown(value)} is not a whole number of bytes from 1 to 1 TB")
    return int(size)


def share(value: object) -> float:
    """From 0 to 1, or from 0% to 100%."""
    number = _quantity(value, {"": 1, "%": Decimal("0.01")}, "a share such as 0.05 or 5%")
    if number > 1:
        raise InputError(f"the share {shown(value)} is over 1; write 5% or 0.05 for five in a hundred")
    return float(number)


def whole(value: object, what: str, least: int = 0, most: int = 2**63 - 1) -> int:
    text = str(value).strip()
    if not (text.isascii() and text.removeprefix("-").isdigit() and len(text) < 30):
        raise InputError(f"{what} must be a whole number, not {shown(value)}")
    if (number := int(text)) < least:
        raise InputError(f"{what} must be at least {least:,}, not {text}")
    if number > most:
        raise InputError(f"{what} must be at most {most:,}, not {text}")
    return number


def number(value: object, what: str) -> float:
    """Finite and not negative."""
    try:
        result = float(str(value))
    except ValueError:
        result = math.nan
    if not 0 <= result < math.inf:
        raise InputError(f"{what} must be a number from 0 up, not {shown(value)}")
    return result


def format_time(seconds: float) -> str:
    return _with_prefix(seconds, (("s", 1), ("ms", 1e-3), ("us", 1e-6), ("ns", 1e-9)))


def format_rate(bps: float) -> str:
    return _with_prefix(bps, (("Tb/s", 1e12), ("Gb/s", 1e9), ("Mb/s", 1e6), ("kb/s", 1e3), ("b/s", 1)))


def format_size(count: float) -> str:
    return _with_prefix(count, (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("KB", 1e3), ("B", 1)))


def _with_prefix(value: float, units: tuple[tuple[str, float], ...]) -> str:
    if not math.isfinite(value):
        return "-"
    unit, factor = next((pair for pair in units if value >= pair[1]), units[-1])
    return f"{value / factor:.4g} {unit}" if value else "0"
