"""Seeded businesses with a few untidy traits each, judged against the demand behind them."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest

import quorumcast

CALENDARS = [("D", 200, 14), ("W", 120, 8), ("MS", 50, 6)]  # frequency, rows, horizon


@dataclass
class Business:
    """`demand` runs on over the horizon. `recorded` multiplies what is written down of the past."""

    demand: np.ndarray
    recorded: np.ndarray
    inputs: dict = field(default_factory=dict)

    def somewhere(self, rng):
        return int(rng.integers(len(self.recorded) // 4, 2 * len(self.recorded) // 3))


def a_rival_opens(business, rng):
    business.demand[business.somewhere(rng) :] *= 0.55


def listed_late(business, rng):
    business.demand[: business.somewhere(rng)] = 0


def delisted(business, rng):
    business.demand[3 * len(business.recorded) // 4 :] = 0


def fading(business, rng):
    business.demand *= np.linspace(1.6, 1, len(business.demand))


def leaflets(business, rng):
    business.inputs["leaflet"] = 1.0 * (rng.random(len(business.demand)) < 0.3)
    business.demand *= 1 + 0.8 * business.inputs["leaflet"]


def a_sticky_price(business, rng):
    business.inputs["price"] = (7.99 + 0.01 * rng.integers(2, size=len(business.demand))) * (
        business.demand > 0
    )


def a_misplaced_decimal_point(business, rng):
    business.recorded[rng.integers(len(business.recorded))] *= 100


def a_refund(business, rng):
    business.recorded[business.somewhere(rng)] = -0.02


def a_lost_file(business, rng):
    business.recorded[(first := business.somewhere(rng)) : first + 4] = np.nan


TRAITS = [a_rival_opens, listed_late, delisted, fading, leaflets, a_sticky_price]
TRAITS += [a_misplaced_decimal_point, a_refund, a_lost_file]


@pytest.mark.parametrize("seed", range(36))
def test_the_forecast_is_near_the_demand(seed):
    rng, (freq, rows, horizon) = np.random.default_rng([7, seed]), CALENDARS[seed % 3]
    size = 10 ** rng.uniform(1.5, 4)
    business = Business(np.full(rows + horizon, size), np.ones(rows))
    for place in sorted(rng.choice(len(TRAITS), 3, replace=False)):
        TRAITS[place](business, rng)
    y = rng.poisson(business.demand[:rows] * rng.normal(1, 0.06, rows)) * business.recorded
    table = pd.DataFrame(
        {"ds": pd.date_range("2020-01-01", periods=rows + horizon, freq=freq), **business.inputs}
    )
    model = quorumcast.fit(table[:rows].assign(y=y), horizon, inputs=list(business.inputs))
    found = model.forecast(future=table[rows:] if business.inputs else None).to_pandas()
    truth = business.demand[rows:]
    assert np.abs(found.yhat - truth).mean() < 0.2 * max(truth.mean(), 0.1 * size)
    assert found["lo-95"].min() >= 0
    assert found["hi-95"].max() < 3 * business.demand.max()
