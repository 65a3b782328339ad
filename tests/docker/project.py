"""A Compose project of a test's own, in a copy of the checkout."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PATIENCE_S = 1800
# The builds use the machine's network, so that they also work under a daemon that has no bridge.
OVERRIDE = {
    "services": {name: {"build": {"network": "host"}} for name in ("fabric", "controller", "ptf", "p4c")}
}


def base_image(kind):
    """Skips unless the environment names this image. Once it does, a Docker that can't run is a failure."""
    variable = f"TTPFABRIC_TEST_{kind}_BASE"
    if not os.environ.get(variable):
        pytest.skip(f"needs Docker, and a base image named by {variable}: see docs/reference/docker.md")
    return os.environ[variable]


def output(*command, **options):
    options |= {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "timeout": PATIENCE_S}
    done = subprocess.run(command, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout


class Project:
    def __init__(self, folder, target, base):
        self.folder, self.target, self.port = folder, target, _free_port()
        self.name = f"ttpfabric-test-{secrets.token_hex(3)}"
        self.environment = {
            key: value for key, value in os.environ.items() if not key.startswith(("TTPFABRIC_", "COMPOSE_"))
        }
        self.environment |= {
            "COMPOSE_PROJECT_NAME": self.name,
            "TTPFABRIC_BASE": base,
            "TTPFABRIC_PORT": str(self.port),
        }
        if target != "bmv2":  # which is the default
            self.environment["TTPFABRIC_TARGET"] = target
        _copy_checkout(folder)

    def compose(self, *arguments, input=""):
        return output("docker", "compose", *arguments, cwd=self.folder, env=self.environment, input=input)

    def up(self):
        self.compose("up", "--wait")

    def inspect(self, service):
        return json.loads(output("docker", "inspect", self.compose("ps", "--quiet", service).strip()))[0]

    def get(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self.port}{path}", timeout=60) as response:
            return response.read().decode()

    def status(self):
        return json.loads(self.get("/api/status"))

    def belongings(self):
        """The ids of its containers, networks and volumes."""
        ours = ("--quiet", f"--filter=label=com.docker.compose.project={self.name}")
        listings = (("ps", "--all"), ("network", "ls"), ("volume", "ls"))
        return [each for listing in listings for each in output("docker", *listing, *ours).split()]


def _copy_checkout(folder):
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    for name in ["compose.yaml", ".dockerignore", "docker", *(line[1:] for line in lines if line[0] == "!")]:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, folder)
    (folder / "compose.override.yaml").write_text(json.dumps(OVERRIDE))


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
