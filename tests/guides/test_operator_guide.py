"""The operator's guide: its commands run as written, against servers that they start."""

import shutil

import pandas as pd
import pytest


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs the sqlite3 program")
def test_the_guide_undoes_a_slip_and_restores_a_backup(follow):
    walk = follow("operator")

    walk.assert_prints_what_it_shows(abs=0.04)
    walk.assert_draws_what_it_shows()
    fetched = pd.read_excel(walk.folder / "latest.xlsx", engine="openpyxl")
    published = pd.read_csv(walk.folder / "monday-forecast.csv")
    assert fetched.yhat.tolist() == pytest.approx(published.yhat.tolist())
