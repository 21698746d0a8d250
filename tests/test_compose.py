"""No Docker engine is needed: Compose reads the files, and their commands run here, against throwaway servers."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.deployment import VOXSCREEN, Deployment
from tests.support.servers import Redis, program, until
from tests.support.service import skip_if_missing
from voxscreen import demo


@pytest.fixture
def project(tmp_path, pytestconfig):
    for name in ("Makefile", "docker-compose.yml", "docker-compose.gpu.yml"):
        shutil.copy(pytestconfig.rootpath / name, tmp_path)
    return tmp_path


def compose_config(project, *options):
    with skip_if_missing():
        command = [program("docker-compose"), *options, "--profile", "training", "config", "--format", "json"]
    return subprocess.run(command, cwd=project, capture_output=True, text=True, env={"PATH": os.environ["PATH"]})


def services(project, *options):
    subprocess.run(["make", "-s", ".env", f"PYTHON={sys.executable}"], cwd=project, check=True)
    ran = compose_config(project, *options)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)["services"]


def test_there_is_no_default_password(project):
    assert "run make .env" in compose_config(project).stderr
    assert len(services(project)["postgres"]["environment"]["POSTGRES_PASSWORD"]) == 48
    assert (project / ".env").stat().st_mode & 0o077 == 0


def test_only_the_api_is_published_and_only_on_loopback(project):
    published = {name: service["ports"] for name, service in services(project).items() if "ports" in service}
    assert {name: [port["host_ip"] for port in ports] for name, ports in published.items()} == {"api": ["127.0.0.1"]}


def test_the_image_is_built_once_and_every_role_reads_the_operators_settings(project):
    services(project)
    with (project / ".env").open("a") as file:
        file.write("VOXSCREEN_BATCH_SIZE=2\n")
    ours = {name: service for name, service in services(project).items() if service["image"] == "voxscreen:local"}
    assert [name for name, service in ours.items() if "build" in service] == ["migrations"]
    assert [service["environment"]["VOXSCREEN_BATCH_SIZE"] for service in ours.values()] == ["2"] * 4


def test_the_gpu_goes_to_the_worker_and_to_training(project):
    found = services(project, "-f", "docker-compose.yml", "-f", "docker-compose.gpu.yml")
    assert {name for name, service in found.items() if "deploy" in service} == {"worker", "training"}
    assert "VOXSCREEN_DATABASE_URL" in found["worker"]["environment"]


def test_the_services_own_commands_and_environment_serve_the_demo_model(project, postgres):
    found = services(project)
    with skip_if_missing():
        program("redis-server")
    broker = Redis()
    broker.password = found["redis"]["command"][-1]
    database = postgres.new_database()
    password = found["postgres"]["environment"]["POSTGRES_PASSWORD"]
    with broker, Deployment(project) as site:
        # What Docker's network would supply: the hosts, and the api's port. Here it listens on loopback only.
        here = {
            f"postgresql://voxscreen:{password}@postgres:5432/voxscreen": database,
            "redis:6379": f"127.0.0.1:{broker.port}",
            "0.0.0.0": "127.0.0.1",
            "8000": str(site.port),
        }

        def local(text):
            return next((text.replace(theirs, ours) for theirs, ours in here.items() if theirs in text), text)

        def is_healthy(name):
            executable, *arguments = found[name]["healthcheck"]["test"][1:]
            command = [Path(sys.executable).with_name(executable), *map(local, arguments)]
            return subprocess.run(command, env=site.environment(), capture_output=True).returncode == 0

        assert found["api"]["environment"] == found["worker"]["environment"] == found["migrations"]["environment"]
        for name, value in found["api"]["environment"].items():
            if name.startswith("VOXSCREEN_"):
                site.settings[name.removeprefix("VOXSCREEN_").lower()] = local(value)
        assert site.run(*found["migrations"]["command"]).returncode == 0
        assert not is_healthy("api")
        assert not is_healthy("worker")
        site.workers += [
            site._launch([*VOXSCREEN, *map(local, found[name]["command"])], {}) for name in ("api", "worker")
        ]
        until(lambda: is_healthy("api"))
        assert site.client().screen(demo.SAMPLE.read_bytes())["result"]["outcome"] == "demo_only"
        assert is_healthy("worker")
