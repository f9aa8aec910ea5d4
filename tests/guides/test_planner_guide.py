"""The planner's guide: its commands run as written, and give the numbers that it prints."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs/guides/planner.md").read_text()


def test_the_guide_leads_to_an_order_that_covers_the_sales(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "docs/guides").mkdir(parents=True)
    script = "".join(re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)

    order = pd.read_csv(tmp_path / "order.csv", index_col="unique_id")
    printed = re.findall(r"^\| ([\w/ ]+) \| (\d+) \| (\d+) \| (\d+) \|$", GUIDE, re.MULTILINE)
    assert len(printed) == 7
    for name, median, quantile, _ in printed:
        assert order.yhat[name] == pytest.approx(int(median), rel=0.03)
        assert order["q-0.95"][name] == pytest.approx(int(quantile), rel=0.05)
    assert sum(order["q-0.95"][name] < int(sold) for name, *_, sold in printed) <= 1

    past = pd.read_csv(tmp_path / "past.csv")
    assert (past.yhat - past.y).abs().sum() / past.y.sum() == pytest.approx(0.05, abs=0.01)
    assert (past.yhat - past.y).sum() / past.y.sum() == pytest.approx(0, abs=0.03)
    assert past.y.between(past["lo-80"], past["hi-80"]).mean() == pytest.approx(0.8, abs=0.1)
    assert (tmp_path / "docs/guides/planner.png").read_bytes().startswith(b"\x89PNG")
