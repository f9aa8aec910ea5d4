"""The runner that follows a guide of docs/guides/ as its reader would."""

import contextlib
import itertools
import os
import re
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from deployments import free_port

ROOT = Path(__file__).parents[2]
DECIMAL = re.compile(r"-?\d+\.\d+")
PATIENCE_SECONDS = 300


@dataclass(frozen=True)
class Walk:
    """A guide whose `sh` and `python` blocks have been run in `folder`, and what they printed."""

    page: str
    folder: Path
    printed: str

    def assert_prints_what_it_shows(self, **tolerance):
        """The lines of the `text` blocks were printed in order, decimals within `tolerance`."""
        printed = map(_parsed, self.printed.splitlines())
        for line in "".join(code for _, code in _blocks(self.page, "text")).splitlines():
            words, decimals = _parsed(line)
            found = next((numbers for others, numbers in printed if others == words), None)
            assert found == pytest.approx(decimals, **tolerance), f"{line}\n\n{self.printed}"

    def assert_draws_what_it_shows(self):
        (picture,) = re.findall(r"!\[.*\]\((.*)\)", self.page)
        assert (self.folder / picture).read_bytes().startswith(b"\x89PNG")


@pytest.fixture
def follow(tmp_path):
    """Runs a guide, by its name, in a folder like a clone. Its port 8000 becomes a free one."""

    def follow(name):
        page = (ROOT / f"docs/guides/{name}.md").read_text()
        (tmp_path / "examples").symlink_to(ROOT / "examples")
        port, printed = str(free_port()), ""
        # Neighbouring blocks of one language share a process, and so their variables.
        for language, blocks in itertools.groupby(_blocks(page, "sh|python"), lambda each: each[0]):
            script = re.sub(r"\b8000\b", port, "".join(code for _, code in blocks))
            program = ["sh", "-ec"] if language == "sh" else [sys.executable, "-c"]
            printed += _run([*program, script], tmp_path)
        return Walk(page, tmp_path, printed)

    return follow


def _blocks(page, languages):
    return re.findall(rf"^```({languages})\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


def _parsed(line):
    """A line's words, with a placeholder for each decimal number; and those numbers."""
    return DECIMAL.sub("#", line).split(), [float(each) for each in DECIMAL.findall(line)]


def _run(command, folder):
    """The output of a command that must succeed. A server that it leaves behind is killed."""
    env = {name: value for name, value in os.environ.items() if "QUORUMCAST_" not in name}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    env["QUORUMCAST_WORKER_NICE"] = "0"  # Other tests may keep every core busy.
    log = folder / "printed.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=env, stdout=output, stderr=output, start_new_session=True
        )
    try:
        status = process.wait(PATIENCE_SECONDS)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert status == 0, log.read_text()
    return log.read_text()
