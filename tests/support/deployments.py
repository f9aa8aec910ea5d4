"""Real servers on loopback, for the tests and the benchmarks: Quorumcast, Redis and PostgreSQL."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
import psutil
import psycopg


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, what, seconds=90):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.02)
    return value


def monthly(n_series=1, length=60, seed=0):
    """A table of noisy seasonal series with trends, named s0, s1 and so on."""
    rng, t = np.random.default_rng(seed), np.arange(length)
    level, slope, swing, phase = rng.uniform((50, 0, 5, 0), (150, 0.5, 15, 6), (n_series, 4)).T
    y = level + slope * t[:, None] + swing * np.sin(2 * np.pi * t[:, None] / 12 + phase)
    months = [f"{2000 + i // 12}-{i % 12 + 1:02}-01" for i in range(length)]
    return {
        "unique_id": [f"s{i}" for i in range(n_series) for _ in t],
        "ds": months * n_series,
        "y": (y + rng.normal(0, 2, y.shape)).T.ravel().round(2).tolist(),
    }


def plant(length=240):
    """A first-order plant with a saturating valve, driven by random steps."""
    rng = np.random.default_rng(0)
    u, y = rng.uniform(-2, 2, length // 6).repeat(6), np.zeros(length)
    for t in range(1, length):
        y[t] = 0.7 * y[t - 1] + np.tanh(u[t - 1])
    return {"y": (y + rng.normal(0, 0.02, length)).round(4).tolist(), "u": u.round(4).tolist()}


class Process:
    """A program that can be started, killed and started again, with its output in a file."""

    def __init__(self, command, log, **popen):
        self.command, self.log, self.options = list(map(str, command)), Path(log), popen
        self.popen = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()

    def start(self, wait=True):
        with self.log.open("ab") as log:
            self.popen = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **self.options,
            )
        return self.await_ready() if wait else self

    def await_ready(self):
        wait_until(self._came_up, self.command)
        return self

    def _came_up(self):
        if self.popen.poll() is not None:
            raise RuntimeError(f"{self.command} exited:\n{self.log.read_text()[-3000:]}")
        return self.is_ready()

    def is_ready(self):
        raise NotImplementedError

    def family(self):
        """The process and all that it has started."""
        if self.popen is None or self.popen.poll() is not None:
            return []
        process = psutil.Process(self.popen.pid)
        return [process, *process.children(recursive=True)]

    def kill(self):
        """SIGKILL the whole family."""
        family = self.family()
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        if self.popen:
            self.popen.wait()
        wait_until(lambda: not any(map(is_alive, family)), "the killed processes to go")

    @contextlib.contextmanager
    def frozen(self):
        """SIGSTOP the whole family for as long as the block lasts."""
        with frozen(self.family()[:1]), frozen(self.family()):  # So that it starts no others.
            yield

    def stop(self, how=signal.SIGTERM):
        """Signal the first process alone, and return its exit code."""
        self.popen.send_signal(how)
        return self.popen.wait(60)


@contextlib.contextmanager
def frozen(processes):
    def send(number):
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    send(signal.SIGSTOP)
    try:
        yield
    finally:
        send(signal.SIGCONT)


def start_together(stack, processes):
    """Start all at once, to be killed when the ExitStack `stack` closes."""
    for process in processes:
        stack.callback(process.kill)
        process.start(wait=False)
    for process in processes:
        process.await_ready()


def is_alive(process):
    try:
        # A process shows as a zombie while its other threads still hold its sockets.
        ended = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
        return process.is_running() and not ended
    except psutil.NoSuchProcess:
        return False


class Api(httpx.Client):
    """An HTTP client with the steps that most tests take."""

    def __init__(self, url, key=None, **options):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        options.setdefault("limits", httpx.Limits(max_connections=None))
        super().__init__(base_url=url, headers=headers, timeout=180, trust_env=False, **options)

    def call(self, method, path, json=None, **options):
        """The JSON of a reply that must be a success."""
        reply = self.request(method, path, json=json, **options)
        assert reply.is_success, f"{reply.status_code}: {reply.text}"
        return reply.json() if reply.content else None

    def submit(self, name, data, **options):
        request = {"name": name, "data": data, "horizon": 4, "preset": "fast", **options}
        return self.call("POST", "/v1/models", request)

    def wait(self, job, seconds=150):
        return self.call("GET", f"/v1/jobs/{job['id']}", params={"wait": seconds})

    def finish(self, job):
        """Wait for a job however long it takes. It must succeed."""
        while job["status"] in ("pending", "running"):
            job = self.wait(job)
        assert job["status"] == "succeeded", job["error"]

    def train(self, name, data, **options):
        """The finished job. Unless told otherwise, the preset is `fast` and the horizon 4."""
        job = self.wait(self.submit(name, data, **options))
        assert job["status"] == "succeeded", job
        return job

    def append(self, name, data, **request):
        return self.call("POST", f"/v1/models/{name}/observations", {"data": data, **request})

    def forecast(self, name, **request):
        return self.call("POST", f"/v1/models/{name}/forecast", request)


class Quorumcast(Process):
    """`quorumcast serve`, `api` or `worker`, in `folder`. Keywords become QUORUMCAST_ settings."""

    _serial = itertools.count()

    def __init__(self, role, folder, program=None, **settings):
        self.role, self.data_dir = role, Path(settings.setdefault("data_dir", Path(folder, "data")))
        self.url = f"http://127.0.0.1:{settings.setdefault('port', free_port())}"
        self.key = settings.get("api_keys", "").split(",")[0]
        env = {name: value for name, value in os.environ.items() if "QUORUMCAST_" not in name}
        env |= {f"QUORUMCAST_{name.upper()}": str(value) for name, value in settings.items()}
        program = program or [sys.executable, "-m", "quorumcast_service"]
        log = Path(folder, f"{role}-{next(self._serial)}.log")
        super().__init__([*program, role], log, env=env, cwd=folder)

    def client(self):
        return Api(self.url, self.key)

    def events(self, message=None):
        """The log's lines, or those with `message`."""
        whole = self.log.read_text().rpartition("\n")[0].splitlines()
        lines = [json.loads(line) for line in whole if line.startswith("{")]
        return [line for line in lines if message in (None, line["message"])]

    def is_ready(self):
        pids = {process.pid for process in self.family() if is_alive(process)}
        working = any(line["pid"] in pids for line in self.events("worker ready"))
        listening = any(line["pid"] in pids for line in self.events("listening"))
        return (working or self.role == "api") and (listening or self.role == "worker")

    def helpers(self):
        """The processes that answer the API's heavy requests."""
        workers = {line["pid"] for line in self.events("worker ready")}
        nurseries = [child for child in self.family()[0].children() if child.pid not in workers]
        return [helper for each in nurseries for helper in each.children() if is_alive(helper)]

    def worker(self):
        """The process that runs Celery and the dispatcher."""
        return psutil.Process(self.events("worker ready")[-1]["pid"])


class Redis(Process):
    """Starts empty every time."""

    def __init__(self, folder, *more):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        options = ["--bind", "127.0.0.1", "--port", self.port, "--save", "", "--dir", folder]
        super().__init__(["redis-server", *options, *more], Path(folder, "redis.log"))

    @staticmethod
    def is_installed():
        return shutil.which("redis-server") is not None

    def is_ready(self):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False


class Postgres(Process):
    """A cluster of its own. PostgreSQL refuses to run as root, so root runs it as `nobody`."""

    def __init__(self):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="quorumcast-pg-")), free_port()
        self._url = f"postgresql://quorumcast@127.0.0.1:{self.port}/postgres"
        self._serial = itertools.count()
        popen = {"cwd": self.folder}
        if os.geteuid() == 0:
            shutil.chown(self.folder, "nobody")
            popen["user"] = "nobody"
        programs, data = self._programs(), self.folder / "data"
        options = ["--username=quorumcast", "--auth=trust", "--encoding=UTF8", "--locale=C"]
        initdb = [programs / "initdb", "--no-sync", *options, data]
        subprocess.run(initdb, check=True, capture_output=True, **popen)
        command = [programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", self.port, "-k", ""]
        # After a crash, one call flushes the folder in place of one for each file.
        command += ["-c", "recovery_init_sync_method=syncfs"] if sys.platform == "linux" else []
        super().__init__(command, self.folder / "postgres.log", **popen)

    def __exit__(self, *_):
        if self.family():
            self.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder)

    @staticmethod
    def _programs():
        found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
        return next((Path(path).resolve().parent for path in reversed(found) if path), None)

    @classmethod
    def is_installed(cls):
        return cls._programs() is not None

    def is_ready(self):
        with contextlib.suppress(psycopg.OperationalError), psycopg.connect(self._url):
            return True
        return False

    def kill(self):
        if family := self.family():
            family[0].suspend()  # Or it could start a process between the listing and the kill.
        super().kill()

    def create(self, options=""):
        """The URL of a new database, made with these `options` of CREATE DATABASE."""
        name = f"quorumcast{next(self._serial)}"
        with psycopg.connect(self._url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self._url.removesuffix("postgres") + name

    def restore(self, dump):
        """The URL of a new database with the contents of a file of `pg_dump -Fc`."""
        url = self.create()
        subprocess.run([self._programs() / "pg_restore", "--no-owner", "-d", url, dump], check=True)
        return url

    def new_database(self):
        """The URL of an empty schema, which is far quicker to make and remove than a database."""
        name = f"quorumcast{next(self._serial)}"
        with psycopg.connect(self._url, autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{self._url}?options=-csearch_path%3D{name}"
