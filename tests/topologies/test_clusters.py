from pathlib import Path

import pytest

from ttp_input.errors import InputError
from ttp_topologies.load import load

CASES = Path(__file__).parent / "cases"


def leaves(topology, host):
    return [port.peer for port in topology.ports[f"h{host}"].values()]


def test_each_place_in_a_server_has_a_rail_of_its_own():
    topology = load("rail:servers=5,gpus=2,hosts=2")
    assert topology.servers == ((0, 1), (2, 3), (4, 5), (6, 7), (8, 9))
    assert [leaves(topology, host)[0][4:] for host in range(10)] == list("0101232345")
    assert len(topology.ports["leaf0"]) == 2 + 2  # as many spines as hosts


def test_any_fabric_can_have_servers():
    topology = load("fat-tree:k=4,gpus=4,scale_up_rate=900G,scale_up_delay=20ns")
    assert topology.server_of[3:5] == (0, 4)
    assert (topology.scale_up.rate_bps, topology.scale_up.delay_ns) == (900e9, 20)
    with pytest.raises(InputError, match="16 hosts don't make whole servers of 3"):
        load("fat-tree:k=4,gpus=3")


@pytest.mark.parametrize(
    ("name", "servers", "switches", "rate_bps"),
    [
        ("nvswitch-islands.txt", ((0, 1), (2, 3)), ("s6",), 2400e9),
        ("simai-header.txt", ((0, 1),), ("s3",), 2400e9),
        ("servers-and-rails.toml", ((0, 1), (2, 3)), ("rail0", "rail1", "spine0"), 3600e9),
    ],
)
def test_a_switch_inside_a_server_is_no_part_of_the_fabric(name, servers, switches, rate_bps):
    topology = load(CASES / name)
    assert (topology.servers, topology.switches, topology.scale_up.rate_bps) == (servers, switches, rate_bps)
    assert len(topology.host_ports) == 1


def test_hosts_are_numbered_by_server_whichever_link_comes_first(tmp_path):
    nics = "".join(f"{host} {6 + host % 2} 100Gbps 1us 0\n" for host in range(4))
    inside = "".join(f"{host} {4 + host // 2} 900Gbps 25ns 0\n" for host in range(4))
    (tmp_path / "f").write_text(f"8 2 2 2 9 H20\n4 5 6 7\n{nics}{inside}6 7 100Gbps 1us 0\n")
    topology = load(tmp_path / "f")
    assert (topology.file_ids, topology.servers) == ((0, 1, 2, 3), ((0, 1), (2, 3)))


@pytest.mark.parametrize("spec", [CASES / "dual-tor.txt", "leaf-spine:leaves=2,hosts=2,ports=2"])
def test_two_ports_in_one_fabric_have_an_address_each(spec):
    topology = load(spec)
    assert (len(topology.planes), topology.ports_in(1)) == (1, [1, 2])
    assert leaves(topology, 0) == leaves(topology, 1) != leaves(topology, 2)
    assert len({topology.mac_of(host, port) for host in range(4) for port in (1, 2)}) == 8


def test_planes_keep_one_address_for_each_host():
    topology = load("leaf-spine:planes=2,ports=2")
    assert topology.ports_in(2) == [3, 4]
    assert topology.mac_of(5, 1) == topology.mac_of(5, 3) != topology.mac_of(5, 4)
