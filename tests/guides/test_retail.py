import runpy
from pathlib import Path

import pytest


def test_the_walk_through_finds_the_campaign_and_adds_up(capsys):
    found = runpy.run_path(str(Path(__file__).parents[2] / "examples/retail.py"))
    total = found["february"].loc["total"]
    lift = total["effect-campaign"] / (total["yhat"] - total["effect-campaign"])
    assert lift == pytest.approx(0.25, rel=0.1)
    assert found["regions"] == pytest.approx(total["mean"])
    assert "region=north" in capsys.readouterr().out
