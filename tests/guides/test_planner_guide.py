"""The planner's guide: its commands run as written, and give the numbers that it prints."""

import re

import pandas as pd
import pytest


def test_the_guide_leads_to_an_order_that_covers_the_sales(follow):
    walk = follow("planner")

    walk.assert_prints_what_it_shows()
    walk.assert_draws_what_it_shows()
    order = pd.read_csv(walk.folder / "order.csv", index_col="unique_id")
    printed = re.findall(r"^\| ([\w/ ]+) \| (\d+) \| (\d+) \| (\d+) \|$", walk.page, re.MULTILINE)
    assert len(printed) == 7
    for name, median, quantile, _ in printed:
        assert order.yhat[name] == pytest.approx(int(median), rel=0.03)
        assert order["q-0.95"][name] == pytest.approx(int(quantile), rel=0.05)
    assert sum(order["q-0.95"][name] < int(sold) for name, *_, sold in printed) <= 1

    past = pd.read_csv(walk.folder / "past.csv")
    assert (past.yhat - past.y).abs().sum() / past.y.sum() == pytest.approx(0.05, abs=0.01)
    assert (past.yhat - past.y).sum() / past.y.sum() == pytest.approx(0, abs=0.03)
    assert past.y.between(past["lo-80"], past["hi-80"]).mean() == pytest.approx(0.8, abs=0.1)
