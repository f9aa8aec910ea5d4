"""Choosing, checking and downloading the pretrained weights."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from safetensors.numpy import save

import quorumcast
from deployments import monthly, wait_until
from quorumcast.errors import PretrainedUnavailable
from quorumcast.forecasters.pretrained.weights import ARRAYS, CONFIG, SETTING, find_weights

pytestmark = pytest.mark.pretrained

COMMAND = [sys.executable, "-m", "quorumcast_service", "pretrained"]
LAST_ARRAY = "encoder.block.11.layer.1.self_attention.q.weight"
SENT_AT_FIRST = 12 * 2**20  # The hub's client writes 10 MiB at a time.


@pytest.fixture(scope="module")
def real():
    return find_weights()


@pytest.fixture
def folder(real, tmp_path, monkeypatch):
    """The folder that the setting names, so far with only the real configuration."""
    (tmp_path / CONFIG).write_bytes((real.folder / CONFIG).read_bytes())
    monkeypatch.setenv(SETTING, str(tmp_path))
    return tmp_path


def test_a_copy_has_the_same_digest(real, tmp_path, monkeypatch):
    printed = subprocess.check_output([*COMMAND, "--copy-to", tmp_path / "copy"], text=True)
    monkeypatch.setenv(SETTING, str(tmp_path / "copy"))
    assert find_weights(real.digest).folder == tmp_path / "copy"
    assert real.digest in printed
    (tmp_path / "copy" / ARRAYS).unlink()


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("pytorch_model.bin", b"a pickle", "no readable"),
        (ARRAYS, save({LAST_ARRAY: np.zeros(9)})[:-8], "cut short"),
        (ARRAYS, save({"other": np.zeros(9)}), "another architecture"),
        (ARRAYS, save({LAST_ARRAY: np.zeros((768, 768), np.float32)}), "missing"),
    ],
    ids=["pickle", "cut", "other", "partial"],
)
def test_other_files_are_refused(folder, name, content, reason):
    (folder / name).write_bytes(content)
    with pytest.raises(PretrainedUnavailable, match=f"{reason}.*`quorumcast pretrained`"):
        quorumcast.fit(monthly(), 4, preset="fast", pretrained=True)


def test_a_model_runs_only_the_weights_that_it_was_weighed_with(real, tmp_path, monkeypatch):
    model = quorumcast.fit(monthly(), 4, preset="fast", pretrained=True)
    config = json.loads((real.folder / CONFIG).read_text()) | {"rope_theta": 500.0}
    (tmp_path / CONFIG).write_text(json.dumps(config))
    (tmp_path / ARRAYS).symlink_to(real.folder / ARRAYS)
    monkeypatch.setenv(SETTING, str(tmp_path))
    with pytest.raises(PretrainedUnavailable, match=real.digest[:12]):
        model.forecast()


@pytest.fixture
def hub(real):
    """A model hub on loopback, whose first download of the arrays stalls halfway."""
    files = {
        CONFIG: (real.folder / CONFIG).read_bytes(),
        ARRAYS: save({LAST_ARRAY: np.arange(2.0**21)}),
    }
    starts, over = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            content = files.get(self.path.rpartition("/")[2], b"")
            start = int(self.headers.get("Range", "bytes=0-")[6:].partition("-")[0])
            self.send_response(206 if start else 200 if content else 404)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content) - start))
            if start:
                self.send_header(
                    "Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}"
                )
            self.end_headers()
            return start, content[start:]

        def do_GET(self):
            start, content = self.do_HEAD()
            if self.path.endswith(ARRAYS):
                starts.append(start)
                if len(starts) == 1:
                    self.wfile.write(content[:SENT_AT_FIRST])
                    over.wait()
                    return
            self.wfile.write(content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        server.starts = starts
        yield server
        over.set()
        server.shutdown()


def test_a_download_shows_progress_resumes_and_is_then_not_needed(hub, tmp_path):
    env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    env |= {"HF_HOME": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}"}
    env |= {SETTING: "owner/model", "NO_PROXY": "127.0.0.1", "TQDM_POSITION": "-1"}

    def run(**more):
        return subprocess.run(COMMAND, env=env | more, capture_output=True, text=True)

    refused = run(HF_HUB_OFFLINE="1")
    assert refused.returncode == 1
    assert "--copy-to" in refused.stderr
    with subprocess.Popen(COMMAND, env=env, stderr=subprocess.DEVNULL) as first:
        try:
            wait_until(lambda: any(p.stat().st_size for p in tmp_path.rglob("*.partial")), "bytes")
        finally:
            first.kill()
    second = run()
    assert second.returncode == 0, second.stderr
    assert "owner/model weights: 100%" in second.stderr
    assert len(hub.starts) == 2
    assert hub.starts[1] > 0
    assert run(HF_HUB_OFFLINE="1").stdout == second.stdout
