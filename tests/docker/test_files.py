"""What must hold of the Compose file and the Dockerfile, checked without Docker."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
import typer.main
import yaml

from ttp_lab.cli import app

ROOT = Path(__file__).parents[2]
FILES = [ROOT / "compose.yaml", ROOT / "docker" / "targets.yaml"]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
DOCKERFILE = (ROOT / "docker" / "Dockerfile").read_text()
VARIABLE = re.compile(r"\$\{(\w+):?-([^}]*)\}")


def with_defaults(file):
    return yaml.safe_load(VARIABLE.sub(r"\2", file.read_text()))


COMPOSE, TARGETS = map(with_defaults, FILES)
SERVICES = COMPOSE["services"]


@pytest.mark.parametrize("service", [*SERVICES.values(), *TARGETS["services"].values()])
def test_no_service_is_privileged_or_shares_a_namespace_with_the_machine(service):
    assert "privileged" not in service
    assert "host" not in [service.get(key) for key in ("network_mode", "pid", "ipc", "userns_mode")]
    assert set(service.get("cap_add", [])) <= {"NET_ADMIN", "SYS_ADMIN", "SYS_NICE"}


def test_only_the_dashboard_is_published_and_only_on_loopback():
    published = {name: service["ports"] for name, service in SERVICES.items() if "ports" in service}
    assert published == {"controller": ["127.0.0.1:8420:8420"]}


def test_the_one_service_with_a_network_has_no_capability():
    networked = [service for service in SERVICES.values() if service.get("network_mode") != "none"]
    assert [(service["cap_drop"], service.get("cap_add")) for service in networked] == [(["ALL"], None)]


def test_there_is_no_volume_for_down_to_leave_behind():
    assert "volumes" not in COMPOSE
    assert "VOLUME" not in DOCKERFILE
    assert all(mount.startswith("./") for each in SERVICES.values() for mount in each.get("volumes", []))


def test_up_starts_the_fabric_and_the_controller_each_with_a_health_check():
    started = {name: "healthcheck" in each for name, each in SERVICES.items() if "profiles" not in each}
    assert started == {"fabric": True, "controller": True}


@pytest.mark.parametrize("name", SERVICES)
def test_each_service_runs_a_command_line_that_ttpfabric_accepts(name):
    program, command, *arguments = SERVICES[name].get("entrypoint") or shlex.split(SERVICES[name]["command"])
    assert program == "ttpfabric"
    typer.main.get_command(app).commands[command].make_context(command, arguments)


def test_every_package_reaches_the_image():
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    packages = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert {f"!{Path(package).parts[0]}" for package in packages} <= set(lines)


def test_the_image_asks_for_the_python_that_the_project_needs():
    major, minor = PROJECT["project"]["requires-python"].removeprefix(">=").split(".")
    assert f"sys.version_info < ({major}, {minor})" in DOCKERFILE


def test_every_variable_is_documented():
    used = {name for file in FILES for name, _ in VARIABLE.findall(file.read_text())}
    page = (ROOT / "docs" / "reference" / "docker.md").read_text()
    documented = re.findall(r"^\| `(TTPFABRIC_\w+)`", page, re.MULTILINE)
    assert used == {name for name in documented if not name.startswith("TTPFABRIC_TEST_")}
