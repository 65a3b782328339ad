"""The HTTP API on a fabric's Unix sockets, and what the dashboard's port shares of it."""

import json
import stat
from dataclasses import replace

import numpy as np
import pytest

from tests.live.support import ON_EMBEDDED, SMALL, up
from ttp_controller.config import ConfigError
from ttp_input.errors import InputError
from ttp_lab.errors import LiveError, NoAnswerError
from ttp_lab.faults import Fault, FaultKind
from ttp_lab.live.system import state
from ttp_lab.observe import serving
from ttp_lab.observe.client import Client


def test_a_call_gives_the_result_or_the_error_of_the_other_side():
    def later(fault: Fault) -> Fault:
        return replace(fault, at_s=fault.at_s + 1)

    def fail(kind: str) -> None:
        raise {"input": ConfigError, "live": LiveError, "bug": ValueError}[kind]("no good")

    with state.claim("calls") as claim:
        client = Client(claim.owner_socket)
        with serving.in_thread(claim.owner_socket, serving.routes([fail], [later])):
            answer = client.command("later", fault=Fault(FaultKind.CABLE_DOWN, 0.5, cable=np.int64(3)))
            assert Fault(**answer) == Fault(FaultKind.CABLE_DOWN, 1.5, cable=3)
            with pytest.raises(InputError, match=r"later: 'fault\.kind'"):
                client.command("later", fault={"kind": "flood", "at_s": 0})
            for kind, error, text in [
                ("input", InputError, "^no good$"),
                ("live", LiveError, "^no good$"),
                ("bug", LiveError, "500 Internal Server Error"),
            ]:
                with pytest.raises(error, match=text):
                    client.query("fail", kind=kind)
        assert not claim.owner_socket.exists()
        with pytest.raises(NoAnswerError):
            client.query("fail", kind="live")


@ON_EMBEDDED
def test_the_dashboards_port_has_none_of_the_sockets_own_routes():
    with up("embedded", SMALL, "--dashboard", "127.0.0.1:0") as fabric:
        url = fabric.process.stdout.readline().removeprefix("dashboard: ").strip()
        page = Client.at(url)
        assert stat.S_IMODE(fabric.layout.claim.folder.stat().st_mode) == 0o700
        assert page.query("status")["dashboard"] == json.loads(fabric("status", "--json"))["dashboard"] == url
        for name in ("progress", "news", "pid", "describe", "planes", "pids", "deaths"):
            with pytest.raises(LiveError, match="404"):
                page.query(name)
        for name in ("die", "declare_by_mac", "drain_port", "apply", "start_counting"):
            with pytest.raises(LiveError, match="404"):
                page.command(name)
        assert page.query("incast", mode="repeat")["mode"] == "off"
        with pytest.raises(InputError, match="incast: 'mode'"):
            page.command("incast", mode="often")
        assert page.command("cable", cable="leaf0-spine0") == {"text": "cable leaf0:3-spine0:1 is cut"}
