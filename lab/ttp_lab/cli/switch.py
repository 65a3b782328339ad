"""`ttpfabric switch`. Its flags are simple_switch_grpc's, whose optional values Typer cannot parse."""

import argparse
import signal
import sys
import threading
from pathlib import Path

import typer

from ttp_input.errors import InputError

SETTINGS = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}

# Launch scripts pass these as a matter of course, and no frame's fate depends on them.
_IGNORED_SWITCHES = ("--log-console", "--log-flush")
_IGNORED_VALUES = (
    *("--thrift-port", "--nanolog", "--notifications-addr", "--dump-packet-data"),
    *("--log-file", "-L", "--log-level", "--log-file-max-size", "--log-file-max-files"),
    *("--max-port-count", "--max-mc-groups", "--max-l1-entries", "--max-l2-entries"),
)
_REFUSED = ("--packet-in", "--restore-state", "--load-modules", "--dp-grpc-server-addr", "--disable-swap")


def switch(context: typer.Context) -> None:
    """Run one embedded switch. It takes simple_switch_grpc's flags."""
    flags = _parse([word for word in context.args if word != "--"])

    import logging

    from ttp_switch.errors import ProgramError
    from ttp_switch.live.config import SwitchConfig
    from ttp_switch.live.host import SwitchHost
    from ttp_switch.p4runtime.tls import Tls
    from ttp_switch.pipeline import Pipeline

    logging.basicConfig(format="ttpfabric: %(message)s")
    client_ca = _read(flags.grpc_server_cacert) if flags.grpc_server_with_client_auth else None
    config = SwitchConfig(
        interfaces=dict(flags.interface),
        address=flags.grpc_server_addr,
        device_id=flags.device_id,
        cpu_port=flags.cpu_port,
        drop_port=flags.drop_port,
        priority_queues=flags.priority_queues,
        seed=flags.seed,
        tls=Tls(_read(flags.grpc_server_cert), _read(flags.grpc_server_key), client_ca)
        if flags.grpc_server_ssl
        else None,
        use_files=flags.use_files is not None,
        capture_folder=flags.pcap,
        queue_rate=flags.queue_rate,
        queue_depth=flags.queue_depth,
    )
    try:
        pipeline = None if flags.no_p4 else Pipeline(_read(flags.json))
    except ProgramError as error:
        raise InputError(str(error), flags.json) from None

    stopping = threading.Event()
    with SwitchHost() as host:
        for ending in (signal.SIGINT, signal.SIGTERM):
            signal.signal(ending, lambda *_: stopping.set())
        live = host.add(config, pipeline)
        print(f"Serving P4Runtime for device {config.device_id} at {live.address}", flush=True)
        if config.use_files and not stopping.wait(flags.use_files):
            live.play_files()
        stopping.wait()
        if lost := host.lost_frames():
            print(f"ttpfabric: {lost:,} frames were lost for being too long or too many", file=sys.stderr)


def main() -> None:
    """`ttpfabric-switch-grpc`, for launchers that want one executable with `grpc` in its name."""
    from ttp_lab import cli

    sys.argv.insert(1, "switch")
    cli.main()


def _parse(words: list[str]) -> argparse.Namespace:
    parser = _parser()
    flags = parser.parse_intermixed_args(words)
    given = {word.split("=")[0] for word in words}
    tls_files = (flags.grpc_server_cert, flags.grpc_server_key)
    if refused := given.intersection(_REFUSED):
        parser.error(f"the embedded switch does not have {', '.join(sorted(refused))}")
    if not flags.no_p4 and not flags.json:
        parser.error("give p4c's JSON, or --no-p4")
    if len(dict(flags.interface)) < len(flags.interface):
        parser.error("a port is given two interfaces")
    if flags.grpc_server_ssl and not all(tls_files):
        parser.error("--grpc-server-ssl needs --grpc-server-cert and --grpc-server-key")
    if not flags.grpc_server_ssl and (any(tls_files) or flags.grpc_server_with_client_auth):
        parser.error("certificates and client authentication need --grpc-server-ssl")
    if flags.grpc_server_with_client_auth != bool(flags.grpc_server_cacert):
        parser.error("--grpc-server-with-client-auth and --grpc-server-cacert need each other")
    if ignored := given.intersection(_IGNORED_SWITCHES + _IGNORED_VALUES):
        print(f"ttpfabric: no effect on the embedded switch: {', '.join(sorted(ignored))}", file=sys.stderr)
    return flags


def _parser() -> argparse.ArgumentParser:
    from importlib.metadata import version

    parser = argparse.ArgumentParser(
        "ttpfabric switch",
        usage="%(prog)s [options] [JSON] [-- options]",
        description=switch.__doc__,
        epilog="BMv2's flags for logs, Thrift, nanomsg and size limits are accepted, and have no effect.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("json", nargs="?", type=Path, metavar="JSON", help="p4c's output, run until a client sets a pipeline")
    add("-v", "--version", action="version", version=f"{version('ttpfabric')}-ttpfabric")
    add("--no-p4", action="store_true", help="start without a program")
    add(
        "-i",
        "--interface",
        action="append",
        default=[],
        type=_interface,
        metavar="PORT@NAME",
        help="add a port",
    )
    add(
        "--use-files",
        type=_seconds,
        metavar="SECONDS",
        help="after a wait, read NAME_in.pcap; write NAME_out.pcap",
    )
    add(
        "--pcap", nargs="?", const=Path(), type=Path, metavar="FOLDER", help="capture each interface's frames"
    )
    add("--device-id", type=int, default=0, metavar="ID", help="default 0")
    add("--cpu-port", type=int, metavar="PORT", help="the port of packet-in and packet-out; default none")
    add("--drop-port", type=int, default=511, metavar="PORT", help="default 511")
    add("--priority-queues", type=int, default=1, metavar="N", help="for each port; default 1")
    add(
        "--queue-rate",
        type=int,
        default=0,
        metavar="FRAMES",
        help="a second, of each queue; default unlimited",
    )
    add("--queue-depth", type=int, default=64, metavar="FRAMES", help="of each queue; default 64")
    add("--seed", type=int, default=0, metavar="N", help="of the program's random numbers")
    add(
        "--grpc-server-addr",
        default="127.0.0.1:9559",
        metavar="ADDRESS",
        help="or unix:PATH; default %(default)s",
    )
    add("--grpc-server-ssl", action="store_true", help="use TLS")
    add("--grpc-server-cert", type=Path, metavar="PEM", help="the server's certificate")
    add("--grpc-server-key", type=Path, metavar="PEM", help="its key")
    add("--grpc-server-with-client-auth", action="store_true", help="require a certificate of each client")
    add("--grpc-server-cacert", type=Path, metavar="PEM", help="who must have signed it")
    for flag in _IGNORED_SWITCHES:
        add(flag, action="store_true", help=argparse.SUPPRESS)
    for flag in _IGNORED_VALUES:
        add(flag, help=argparse.SUPPRESS)
    for flag in _REFUSED:
        add(flag, nargs="?", help=argparse.SUPPRESS)
    return parser


def _interface(text: str) -> tuple[int, str]:
    port, _, name = text.partition("@")
    if not port.isdecimal() or not name:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 1@veth0")
    return int(port), name


def _seconds(text: str) -> int:
    if not text.isdecimal() or len(text) > 6:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of seconds below a million")
    return int(text)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(str(error.strerror), path) from None
