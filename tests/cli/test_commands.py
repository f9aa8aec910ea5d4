"""The command line, as a person types it."""

import io
import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import quorumcast
from quorumcast.errors import InvalidOption
from quorumcast.options import FitOptions
from quorumcast_service.cli.app import run
from quorumcast_service.cli.flags import given

SUNSPOTS = Path(__file__).parents[2] / "examples" / "sunspots.csv"
COMMAND = [sys.executable, "-m", "quorumcast_service"]
FAST = "--horizon 4 --preset fast"


@pytest.fixture
def typed(monkeypatch, capsys, tmp_path):
    """Run a command line in a folder that holds sunspots.csv. Gives status, output and errors."""
    monkeypatch.chdir(tmp_path)
    Path("sunspots.csv").write_bytes(SUNSPOTS.read_bytes())

    def call(line):
        monkeypatch.setattr(sys, "argv", ["quorumcast", *line.split()])
        with pytest.raises(SystemExit) as end:
            run()
        return end.value.code, *capsys.readouterr()

    return call


def frame(text):
    return pd.read_csv(io.StringIO(text))


def test_a_pipe_gets_the_library_s_forecast_and_nothing_else():
    line = [*COMMAND, "forecast", "-", *FAST.split()]
    done = subprocess.run(
        line, input=SUNSPOTS.read_text(), capture_output=True, text=True, check=True
    )
    expected = quorumcast.fit(quorumcast.sunspots(), 4, preset="fast").forecast().to_pandas()
    pd.testing.assert_frame_equal(frame(done.stdout), expected)
    assert all(line.startswith("note: ") for line in done.stderr.splitlines())


def test_forecasting_a_file_imports_no_server_and_no_other_feature():
    line = [sys.executable, "-X", "importtime", "-m", "quorumcast_service", "forecast", SUNSPOTS]
    done = subprocess.run([*line, *FAST.split()], capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "quorumcast.model" in loaded
    assert not loaded & {
        *("fastapi", "sqlalchemy", "celery", "httpx", "rich", "holidays", "babel", "matplotlib"),
        *("quorumcast.evaluation", "quorumcast.explaining", "scipy.ndimage._filters"),
    }


def test_a_terminal_gets_a_progress_bar():
    screen, terminal = pty.openpty()
    line = [*COMMAND, "forecast", SUNSPOTS, *FAST.split()]
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run(line, stdout=subprocess.DEVNULL, stderr=terminal, env=environment, check=True)
    assert b"Training" in os.read(screen, 4096)
    os.close(screen), os.close(terminal)


def test_flags_outputs_and_a_saved_model(typed):
    flags = "--level 50,90 --mean"
    status, out, _ = typed(
        f"forecast sunspots.csv {FAST} {flags} -o f.parquet --plot f.png --save m.qcm"
    )
    assert (status, out) == (0, "")
    written = pd.read_parquet("f.parquet")
    assert list(written) == ["ds", "step", "yhat", "mean", "lo-50", "hi-50", "lo-90", "hi-90"]
    assert Path("f.png").read_bytes().startswith(b"\x89PNG")
    pd.testing.assert_frame_equal(frame(typed(f"forecast --model m.qcm {flags}")[1]), written)


@pytest.mark.parametrize("name", ["dead_time", "sample_every"])
def test_a_flag_gives_a_count_for_each_of_several_columns(name):
    assert given({name: ["u=3,v=20"]}, FitOptions) == {name: {"u": 3, "v": 20}}
    with pytest.raises(InvalidOption, match=f"^{name}: write a column"):
        given({name: ["u"]}, FitOptions)


def test_backtest_writes_rows_and_shows_scores(typed):
    status, out, err = typed(
        f"backtest sunspots.csv {FAST} --n-windows 2 --no-refit --plot b.svg --by-series s.csv"
    )
    assert (status, frame(out).cutoff.unique().tolist()) == (0, [2000, 2004])
    assert "seasonal naive" in err
    assert "from 2001 to 2008" in err
    rows = frame(out)
    wape = (rows.y - rows.yhat).abs().sum() / rows.y.sum()
    assert pd.read_csv("s.csv").wape.tolist() == pytest.approx([wape])
    assert "<svg" in Path("b.svg").read_text()


def test_preview(typed):
    status, out, _ = typed("preview sunspots.csv")
    assert status == 0
    assert all(word in out for word in ("309 rows", "time_col", "target", "2008"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("forecast absent.csv --horizon 4", "absent.csv: No such file"),
        ("forecast sunspots.csv", "--horizon 12"),
        ("forecast sunspots.csv --horizon 0", "--horizon: "),
        (
            "forecast sunspots.csv --horizon 4 --target spots",
            "for --target; the columns are 'year'",
        ),
        ("forecast sunspots.csv --horizon 4 --freq 15m", "15min"),
        ("forecast sunspots.csv --horizon 4 --inputs year", "--future"),
        ("forecast sunspots.csv --horizon 4 -o sunspots.csv", "already uses that file"),
        ("forecast sunspots.csv --horizon 4 --plot nowhere/f.png", "no folder nowhere"),
        ("forecast sunspots.csv --horizon 4 --plot f.docx", "must end in .png"),
        ("forecast --model m.qcm --preset best", "--preset: is for training"),
        ("list --url localhost:8000", "--url: must start with http"),
    ],
)
def test_an_error_is_one_line_in_the_command_s_own_words(typed, line, message):
    status, out, err = typed(line)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err


def test_version_and_help(typed):
    assert typed("--version")[1].startswith("quorumcast 0.")
    assert "quorumcast forecast sales.csv" in typed("forecast --help")[1]


def test_against_a_server(typed, server, name, monkeypatch):
    monkeypatch.setenv("QUORUMCAST_URL", server.url)
    assert typed(f"train sunspots.csv --name {name} {FAST}")[:2] == (0, f"{name} version 1\n")
    assert name in frame(typed("list")[1]).name.tolist()
    assert name in frame(typed("list jobs")[1]).model.tolist()
    assert (
        typed(f"forecast --model {name} --plot f.png")[1]
        == typed(f"forecast sunspots.csv {FAST}")[1]
    )
    Path("new.csv").write_text("year;sunspots\n2009;3,1\n")
    assert typed(f"append {name} new.csv")[0] == typed(f"export {name} -o m.qcm")[0] == 0
    assert quorumcast.load("m.qcm").history(last=1) == {"ds": [2009], "sunspots": [3.1]}
    assert frame(typed(f"accuracy {name}")[1]).n_scored.tolist() == [1]
    status, _, err = typed("forecast --model absent")
    assert (status, "absent" in err) == (1, True)


def test_a_future_file_means_the_same_here_and_on_a_server(typed, server, name):
    x = np.random.default_rng(0).uniform(0, 10, 60)
    days = pd.date_range(end="2024-01-31", periods=60)
    pd.DataFrame({"date": days, "x": x, "y": 3 * x}).to_csv("past.csv", index=False)
    Path("ahead.csv").write_text("Plan\ndate;x\n01/02/2024;2,5\n02/02/2024;8\n")
    training, ahead = "--horizon 2 --preset fast --inputs x", "--future ahead.csv --date-order dmy"
    typed(f"train past.csv --name {name} {training} --url {server.url}")
    _, out, _ = typed(f"forecast past.csv {training} {ahead}")
    np.testing.assert_allclose(frame(out).yhat, [7.5, 24], atol=0.3)
    assert typed(f"forecast --model {name} {ahead} --url {server.url}")[1] == out


def test_a_change_is_tried_made_and_undone_and_a_forecast_is_published(
    typed, server, name, monkeypatch
):
    monkeypatch.setenv("QUORUMCAST_URL", server.url)
    typed(f"train sunspots.csv --name {name} {FAST}")
    Path("new.csv").write_text("year,sunspots\n2009,3.1\n")
    assert "dry run: rows added: 1," in typed(f"append {name} new.csv --dry-run")[2]
    assert "change 1: rows added: 1," in typed(f"append {name} new.csv")[2]
    _, said, _ = typed(f"forecast --model {name} --publish")
    assert typed(f"undo {name} 1")[0] == 0
    assert frame(typed(f"changes {name}")[1]).undone.tolist() == [True]
    assert frame(typed(f"forecast --model {name}")[1]).ds[0] == 2009
    assert typed(f"published {name} latest")[1] == said
    assert frame(typed(f"published {name}")[1]).start.tolist() == [2010]
    typed(f"published {name} 1 -o said.xlsx")
    assert pd.read_excel("said.xlsx", engine="openpyxl").ds.tolist() == frame(said).ds.tolist()
