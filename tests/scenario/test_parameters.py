import pytest

from ttp_input.errors import InputError
from ttp_input.parameters import Spec, with_values
from ttp_lab import api


@pytest.mark.parametrize(
    ("text", "name", "values"),
    [
        ("dcqcn", "dcqcn", {}),
        ("dcqcn:G=0.1,min-rate=0.2", "dcqcn", {"g": "0.1", "min_rate": "0.2"}),
        ("a:b=c/own.py", "a:b=c/own.py", {}),
        ("a:b=c/own.py:k=1", "a:b=c/own.py", {"k": "1"}),
    ],
)
def test_a_spec_parts_its_name_from_its_values(text, name, values):
    assert Spec.of(text) == (name, values)


def test_constants_made_from_a_parameter_follow_it():
    names = {}
    exec(compile(with_values(b"A = 1 / 4\nB = 2 * A\nN = 3", "x", {"a": "2", "n": "4"}), "x", "exec"), names)
    assert (names["B"], range(names["N"])) == (4, range(4))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cc": "dcqcn:min_rat=1"}, "did you mean 'min_rate'"),
        ({"cc": "dcqcn", "cc.g": "nan"}, "g must be a number"),
        ({"cc": "fixed:g=1"}, "no parameter 'g'"),
        ({"routing": "ecmp:gap=1"}, "no parameter 'gap'"),
        ({"topology.spines": 2}, "unknown key 'spines'"),
        ({"seed.x": 2}, "unknown setting with parameters"),
    ],
)
def test_a_bad_parameter_is_refused_before_anything_runs(options, message):
    with pytest.raises(InputError, match=message):
        api.prepare("incast", **options)


def test_dotted_keys_change_one_part_of_a_setting():
    changes = {"cc.g": 0.5, "routing.gap": 7, "topology.spines": 2}
    scenario = api.prepare(
        "incast", cc="dcqcn:g=0.1,min_rate=0.2", routing="flowlet", topology="leaf-spine:spines=4", **changes
    )
    assert scenario.cc == "dcqcn:g=0.5,min_rate=0.2"
    assert (scenario.routing, scenario.controller) == ("flowlet", {"flowlet_gap_frames": 7})
    assert len(scenario.topology.switches) == 6


def test_a_control_runs_with_each_varied_value():
    rows = api.compare("incast", {"cc.min_rate": [0.001, 1]}, [1], cc="dcqcn", size="300KB", routing="ecmp")
    assert rows[0]["dropped"] < rows[1]["dropped"] / 1.2


def test_a_policy_gets_its_parameters_and_the_hosts_of_each_demand(tmp_path):
    policy, log = tmp_path / "policy.py", tmp_path / "log"
    policy.write_text(
        "WEIGHT = 1\n"
        "def place(fabric, demands):\n"
        f"    with open({str(log)!r}, 'w') as file:\n"
        "        print(WEIGHT, *(f'{d.sender}>{d.receiver}/{d.vc}' for d in demands), file=file)\n"
        "    return [None] * len(demands)\n"
    )
    api.run("permutation:hosts=h0+h9", size="8KB", declare=True, routing=f"{policy}:weight=3")
    assert sorted(log.read_text().split()) == ["3", "h0>h9/2", "h9>h0/2"]
