import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def monthly():
    """Make a table of 50 + 10 sin(2πt/12) + noise, by months from January 2010."""

    def make(n=120, seed=0, **constants):
        noise = np.random.default_rng(seed).normal(size=n)
        return pd.DataFrame(
            {
                **constants,
                "ds": pd.date_range("2010-01-01", periods=n, freq="MS").strftime("%F"),
                "y": 50 + 10 * np.sin(2 * np.pi * np.arange(n) / 12) + noise,
            }
        )

    return make
