"""The product as it is installed: from a wheel, from a git URL, and by the image's commands.

No Docker engine is needed. The Dockerfile's and the compose file's commands run in a clean
environment, with their absolute paths moved into a temporary folder.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest
import yaml

import quorumcast
from deployments import Api, Quorumcast, start_together

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv(*arguments):
    return run(sys.executable, "-m", "uv", "--quiet", *arguments)


def install(venv, requirement):
    pins = ["-c", ROOT / "constraints.txt", "--reinstall-package", "quorumcast"]
    uv("pip", "install", "--python", venv, *pins, requirement)


def forecast_sunspots(api):
    api.train("sunspots", quorumcast.sunspots())
    assert api.forecast("sunspots")["forecast"]["ds"] == [2009, 2010, 2011, 2012]
    assert "text/html" in api.get("/").raise_for_status().headers["content-type"]


@pytest.fixture(autouse=True)
def outside_the_checkout(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--python", sys.executable, "--out-dir", folder, ROOT)  # By way of the sdist.
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def venv(tmp_path_factory, wheel):
    """Only what the wheel depends on. Each test installs the project itself its own way."""
    folder = tmp_path_factory.mktemp("venv")
    uv("venv", "--python", sys.executable, folder)
    install(folder, wheel)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_does_the_main_job(venv, wheel, launch, source):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    install(venv, wheel if source == "wheel" else f"quorumcast @ git+{ROOT.as_uri()}")
    with launch(program=[venv / "bin/quorumcast"], workers=1).client() as api:
        forecast_sunspots(api)


def test_the_lowest_declared_versions_do_the_main_job(wheel, launch, tmp_path, postgres, redis):
    folder = tmp_path / "lowest"
    uv("venv", "--python", sys.executable, folder)
    lowest = ["--resolution", "lowest-direct", "-r", ROOT / "pyproject.toml"]
    uv("pip", "install", "--python", folder, *lowest, wheel)
    urls = {"database_url": postgres.new_database(), "broker_url": redis.url}
    with launch(program=[folder / "bin/quorumcast"], workers=1, **urls).client() as api:
        forecast_sunspots(api)
        pd.DataFrame(quorumcast.sunspots()).to_excel(tmp_path / "sunspots.xlsx", index=False)
        file = {"file": (tmp_path / "sunspots.xlsx").read_bytes()}
        assert api.call("POST", "/v1/preview", files=file)["n_rows"] == 309
        u = [step // 7 % 3 for step in range(120)]
        api.train("plant", {"y": [0, *u[:-1]], "u": u}, controls=["u"])
        asked = {"setpoint": {"y": 1}, "bounds": {"u": [0, 2]}}
        asked["history"] = {"y": [0.0] * 60, "u": [0.0] * 59 + [None]}
        assert api.call("POST", "/v1/models/plant/control", asked)["moves"]["u"][0] > 0


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needed = project["dependencies"] + project["optional-dependencies"]["pretrained"]
    declared = {re.match(r"[\w-]+", line)[0].removesuffix("-forecasting") for line in needed}
    sources = (
        path for part in ("model", "worker", "service") for path in (ROOT / part).rglob("*.py")
    )
    pattern = re.compile(r"^ *(?:from (\w+)[\w.]* import \S|import (\w+)[\w.]*(?: as \w+)?$)", re.M)
    imported = {"".join(found) for path in sources for found in pattern.findall(path.read_text())}
    foreign = {name for name in imported - sys.stdlib_module_names if "quorumcast" not in name}
    assert {name.replace("_", "-") for name in foreign} <= declared


@pytest.fixture(scope="module")
def image(venv, tmp_path_factory):
    """The build stage, on only the files that it copies. Returns the image's PATH."""
    context = tmp_path_factory.mktemp("context")
    allowed = (ROOT / ".dockerignore").read_text().split()
    for line in re.findall(r"^COPY (?!--from)(.*) \S+$", DOCKERFILE, re.MULTILINE):
        for name in line.split():
            assert f"!{name}" in allowed
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(
                ROOT / name, context / name
            )
    uv("pip", "uninstall", "--python", venv, "quorumcast")
    build = re.search(r"^RUN (python .*)$", DOCKERFILE, re.MULTILINE)[1]
    tools = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    run("sh", "-c", build.replace("/opt/quorumcast", str(venv)), cwd=context, env=tools)
    shutil.rmtree(context)
    return f"{venv}/bin:{os.defpath}"


def container(image, folder, command, environment=(), **settings):
    """A command with nothing in its environment but the image's PATH and its own settings."""
    given = {name.removeprefix("QUORUMCAST_").lower(): v for name, v in dict(environment).items()}
    process = Quorumcast(command[1], folder, **given | {"worker_nice": 0} | settings)
    ours = {name: value for name, value in process.options["env"].items() if "QUORUMCAST" in name}
    process.command, process.options["env"] = command, ours | {"PATH": image}
    return process


def keyed(server):
    with Api(server.url) as stranger:
        assert stranger.get("/v1/models").status_code == 401
    return Api(server.url, (server.data_dir / "api-key").read_text().strip())


def test_the_images_own_command_serves_behind_a_key(image, tmp_path):
    command = json.loads(re.search(r"^CMD (.*)$", DOCKERFILE, re.MULTILINE)[1])
    with container(image, tmp_path, command, workers=1) as server, keyed(server) as api:
        forecast_sunspots(api)


def test_the_compose_files_commands_and_health_checks_work(image, tmp_path, postgres, redis):
    text = json.dumps(SERVICES).replace("/tmp/alive", "/secrets/alive")
    text = re.sub(r"\$\{\w+:-(.*?)}", r"\1", text).replace("/secrets/", f"{tmp_path}/")
    services, clean = json.loads(text), {"PATH": image}
    passwords = set()
    for _ in range(2):
        run(*services["secrets"]["command"], env=clean)
        passwords.add((tmp_path / "postgres-password").read_text())
    assert [len(password) > 40 for password in passwords] == [True]
    urls = {"database_url": postgres.new_database(), "broker_url": redis.url}
    server, worker = (
        container(image, tmp_path, services[role]["command"], services[role]["environment"], **urls)
        for role in ("api", "worker")
    )
    with ExitStack() as stack:
        start_together(stack, [server, worker])
        forecast_sunspots(stack.enter_context(keyed(server)))
        probe = services["api"]["healthcheck"]["test"][1:]
        run(*(part.replace("8000", server.url.rpartition(":")[2]) for part in probe), env=clean)
        run("sh", "-c", services["worker"]["healthcheck"]["test"][1], env=clean)


def test_compose_accepts_its_file_and_publishes_only_the_api():
    plugin = shutil.which("docker") and subprocess.run(
        ["docker", "compose", "version"], capture_output=True
    )
    compose = ["docker", "compose"] if plugin and plugin.returncode == 0 else ["docker-compose"]
    if not shutil.which(compose[0]):
        pytest.skip("Docker Compose is not installed")
    services = yaml.safe_load(run(*compose, "config", cwd=ROOT))["services"]
    assert [name for name, service in services.items() if "ports" in service] == ["api"]
    assert all("healthcheck" in services[name] for name in ("api", "worker", "redis", "postgres"))
    assert "POSTGRES_PASSWORD" not in services["postgres"]["environment"]
