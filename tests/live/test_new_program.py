"""A controller gives running switches another program."""

import socket
import subprocess

import pytest

import ttp_p4
from tests.live.support import SMALL, needs_target, up
from tests.support import command, eventually
from ttp_lab.live.controller import control
from ttp_p4.program import JSON_NAME, P4INFO_NAME

ETHER_TYPE = 0x1234


def raw_socket(fabric, host):
    end = fabric.layout.end(host)
    with end.namespace.entered():
        raw = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ETHER_TYPE))
        raw.bind((end.interface, ETHER_TYPE))
    return raw


@needs_target("bmv2")
def test_bmv2_floods_once_after_it_was_given_another_program(tmp_path):
    program = ttp_p4.load()
    (tmp_path / P4INFO_NAME).write_bytes(program.p4info_path.read_bytes())
    (tmp_path / JSON_NAME).write_bytes(program.json + b"\n")
    with up("bmv2", SMALL) as fabric, raw_socket(fabric, "h0") as sender, raw_socket(fabric, "h3") as hearer:
        fabric("fault", "controller_kill")
        with subprocess.Popen(command("controller", "--fabric", fabric.name, "--program", tmp_path)) as new:
            try:
                eventually(
                    lambda: (now := control.progress(fabric.layout.claim)).ready and now.cable_ends == 8
                )
                assert control.progress(fabric.layout.claim).hosts == 0
                sender.send((b"\xff" * 6 + sender.getsockname()[4] + ETHER_TYPE.to_bytes(2)).ljust(64, b"\0"))
                hearer.settimeout(30)
                assert hearer.recv(100)
                hearer.settimeout(1)
                with pytest.raises(TimeoutError):
                    hearer.recv(100)
            finally:
                new.terminate()
