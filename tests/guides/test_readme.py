"""Every command and snippet in the README, as it is written there."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from deployments import Quorumcast

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text()
SERVE, TRAIN, TEST, PLOT, LIBRARY = re.findall(r"```\w+\n(.*?)```", README, re.DOTALL)


@pytest.fixture
def clone(tmp_path):
    """A folder like a clone that `make` has already set up."""
    for name in ("Makefile", "pyproject.toml", "constraints.txt", "examples"):
        (tmp_path / name).symlink_to(ROOT / name)
    for folder in ("docs", ".venv"):
        (tmp_path / folder).mkdir()
    for name in ("python", "quorumcast"):
        program = tmp_path / ".venv/bin" / name
        program.parent.mkdir(exist_ok=True)
        program.symlink_to(Path(sys.executable).with_name(name))
    for stamp in (".run", ".test"):
        (tmp_path / ".venv" / stamp).touch()
    return tmp_path


def shell(script, folder, **variables):
    command = ["sh", "-ec", script]
    return subprocess.check_output(command, cwd=folder, env=os.environ | variables, text=True)


def test_from_make_run_to_a_forecast(clone):
    with Quorumcast("serve", clone, program=["sh", "-c", SERVE], workers=1) as server:
        printed = shell(
            TRAIN.replace("localhost:8000", server.url), clone, QUORUMCAST_URL=server.url
        )
    assert '"ds":[2009,2010,2011,2012]' in printed
    assert '"hi-95"' in printed


def test_make_test_runs_this_suite(clone):
    assert ".venv/bin/pytest" in shell(TEST, clone, MAKEFLAGS="--just-print")


def test_the_picture(clone):
    assert len(shell(PLOT, clone).splitlines()) == 1 + 12
    assert (clone / "docs/sunspots.png").read_bytes().startswith(b"\x89PNG")


def test_the_library(capsys):
    exec(LIBRARY, {})
    assert "2012" in capsys.readouterr().out


@pytest.mark.parametrize(
    "page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]), ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
