"""The buffer that a cable gets, by default and by the setting."""

import pytest

from ttp_lab.runner import targets
from ttp_lab.runner.targets import prepare, prepare_fabric
from ttp_topologies.load import load

NS3 = "4 2 3\n2 3\n0 2 100Gbps 1us 0\n1 3 100Gbps 1us 0\n2 3 400Gbps 2us 0\n"


def buffers(topology):
    return sorted({cable.buffer_frames for cable in topology.cables})


@pytest.mark.parametrize(
    ("values", "frames"),
    [
        ("k=4", [512]),
        ("rate=1G", [512]),
        ("rate=400G", [2048]),
        ("delay=5us", [2560]),
        ("delay=1001ns", [513]),
        ("rate=800G,delay=100ns", [512]),
        ("fabric_rate=400G", [512, 2048]),
        ("rate=800G,delay=1ms", [500_000]),
        ("rate=400G,buffer=64", [64]),
    ],
)
def test_the_default_buffer_follows_rate_and_delay(values, frames):
    assert buffers(load(f"fat-tree:{values}")) == frames


def test_an_imported_cable_is_sized_by_the_fabrics_longest_delay(tmp_path):
    (tmp_path / "net.txt").write_text(NS3)
    assert buffers(load(tmp_path / "net.txt")) == [1024, 4096]


def test_the_setting_overrides_any_topology(tmp_path):
    (tmp_path / "net.txt").write_text(NS3)
    (tmp_path / "s.toml").write_text('buffer = 70\ntopology = "net.txt"\n[[workloads]]\nkind = "permutation"')
    assert buffers(prepare(tmp_path / "s.toml").topology) == [70]
    assert buffers(prepare(tmp_path / "s.toml", buffer="90").topology) == [90]
    assert buffers(prepare("incast", topology="fat-tree:buffer=8", buffer=100_000).topology) == [100_000]


def test_the_setting_outlasts_the_fitting_of_cables_to_a_live_target(monkeypatch):
    monkeypatch.setattr(targets, "fit", lambda topology, _: topology.scaled(10**6, 1000, 64))
    assert buffers(prepare("incast", target="embedded", buffer=200).topology) == [200]
    assert buffers(prepare_fabric(None, "embedded", buffer=200).topology) == [200]
    assert buffers(prepare_fabric(None, "embedded").topology) == [64]
