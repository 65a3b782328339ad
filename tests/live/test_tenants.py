"""A fabric with two tenants, from a scenario file that has no traffic."""

import json

import pytest

from tests.live.support import ON_EMBEDDED, up
from tests.live.test_runs import assert_all_arrived, run
from ttp_input.errors import InputError
from ttp_lab.faults import Fault, FaultKind
from ttp_lab.live.run import joined
from ttp_topologies.graph import host_mac
from ttpoe.wire import format_mac

pytestmark = ON_EMBEDDED
BLUE = '[[tenants]]\nname = "blue"\nhosts = ["h2", "h5"]\nrate = "1M"\n'


@pytest.fixture(scope="module")
def fabric(tmp_path_factory):
    path = tmp_path_factory.mktemp("tenants") / "site.toml"
    path.write_text(BLUE)
    with up("embedded", "leaf-spine:leaves=2,spines=1,hosts=3", path) as running:
        yield running


def test_a_tenant_gets_no_more_than_its_rate(fabric):
    report = json.loads(fabric("perf", "h2", "h5", "--time", "300ms", "--json"))
    assert 0 < report["goodput_bps"] < 1.2e6


def test_traffic_between_tenants_is_refused_at_once(fabric):
    with pytest.raises(InputError, match="in another of this fabric's tenants"):
        joined.prepare(fabric.running, "alltoall", {})


def test_a_file_that_wants_other_settings_than_the_fabrics_gets_a_note(fabric, tmp_path):
    def notes(text):
        (tmp_path / "job.toml").write_text(f'{text}[[flows]]\nsrc = "h0"\ndst = "h3"\nsize = 1\n')
        return joined.ignored(fabric.running, joined.prepare(fabric.running, tmp_path / "job.toml", {}))

    assert notes("") == notes(BLUE) == []
    assert "its own routing and tenants" in notes('routing = "ecmp"\n' + BLUE.replace("1M", "2M"))[0]


def test_a_host_is_reached_at_the_port_that_it_has_moved_to(fabric):
    assert_all_arrived(run(fabric, "alltoall", hosts="h0-h1", size=2048))
    fabric.running.apply(Fault(FaultKind.HOST_DOWN, 0, node="h0"))
    fabric.layout.namespace("h4").run("ip", "link", "set", "h4-eth0", "address", format_mac(host_mac(0)))
    assert_all_arrived(run(fabric, "alltoall", hosts="h1+h4", size=2048))
