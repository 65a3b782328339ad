"""The values of counters and meters, whether they stand in an array or belong to table entries."""

from ttp_p4runtime import p4i, p4r
from ttp_switch.externs import MeterRates
from ttp_switch.p4runtime.errors import Code, P4RuntimeError, invalid

_MAX_BURST = 2**32 - 1


def counter_value(data: p4r.CounterData, spec: p4i.CounterSpec) -> tuple[int, int]:
    """Packets and bytes. As on BMv2, a write clears the one that the counter was not declared with."""
    if data.packet_count < 0 or data.byte_count < 0:
        raise invalid("a count cannot be negative")
    packets = 0 if spec.unit == p4i.CounterSpec.BYTES else data.packet_count
    return packets, 0 if spec.unit == p4i.CounterSpec.PACKETS else data.byte_count


def fill_counter(data: p4r.CounterData, value: tuple[int, int]) -> None:
    packets, size = value
    data.packet_count, data.byte_count = packets % 2**63, size % 2**63


def meter_rates(config: p4r.MeterConfig) -> MeterRates:
    rates = MeterRates(config.cir, config.cburst, config.pir, config.pburst)
    if min(rates) < 0 or config.eburst:
        raise invalid("a meter has two rates and two bursts, none negative, and no excess burst")
    if config.cir > config.pir:
        raise invalid("a meter's committed rate cannot be above its peak rate")
    if max(config.cburst, config.pburst) > _MAX_BURST:
        raise P4RuntimeError(Code.UNIMPLEMENTED, f"a meter's burst is at most {_MAX_BURST}")
    return rates


def meter_config(rates: MeterRates | None) -> p4r.MeterConfig | None:
    if not rates:
        return None
    cir, cburst, pir, pburst = map(int, rates)
    return p4r.MeterConfig(cir=cir, cburst=cburst, pir=pir, pburst=pburst)


def refuse_colour_counts(message: p4r.MeterEntry | p4r.DirectMeterEntry) -> None:
    if message.HasField("counter_data"):
        raise P4RuntimeError(Code.UNIMPLEMENTED, "meters do not count frames by colour")
