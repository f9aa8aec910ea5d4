"""The Gaussian process against the textbook's dense formulas, and as users meet it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import quorumcast
from quorumcast.committee.distribution import MIDDLE
from quorumcast.forecasters.gaussian_process import posterior
from quorumcast.forecasters.gaussian_process.observations import observations
from quorumcast.forecasters.gaussian_process.training import Group
from quorumcast.forecasting.outlooks import contexts

STEPS = 5


def shops(days=100, seed=0):
    """Two shops with a week, a price, Easter, and some missing rows."""
    rng, ds = np.random.default_rng(seed), pd.date_range("2024-01-20", periods=days)
    tables = []
    for name, size in (("a", 40), ("b", 900)):
        price = rng.uniform(2, 3, days)
        y = size * (1 + 0.3 * (ds.day_of_week > 4)) * (2.5 / price) * rng.normal(1, 0.05, days)
        y[rng.choice(np.arange(1, days - 1), 6)] = np.nan
        tables.append(pd.DataFrame({"unique_id": name, "ds": ds, "y": y, "price": price}))
    return pd.concat(tables)


@pytest.fixture(scope="module")
def prepared():
    """The fitted process, and the context of both shops."""
    model = quorumcast.fit(shops(), STEPS, inputs=["price"], holidays="DE")
    (process,) = (each for each in model.shared.forecasters if each.TAG == "gaussian_process")
    fitted = list(model.series.values())
    plan = np.tile(np.linspace(2, 3, STEPS)[:, None], (2, 1, 1))
    return process, [c for _, c in contexts(fitted, [each.series for each in fitted], plan)]


def dense_covariance(process, variances, series, place=0):
    """Of one series of a batch, over its history and steps, with one matrix for each kernel."""
    size = series.grid.size + STEPS
    total = np.full((size, size), posterior.MEAN_VARIANCE)
    lags = np.abs(np.arange(size) - np.arange(size)[:, None])
    for name, family, *_ in replace(series.grid, size=size).parts(
        process.feasts, process.usual_rows
    ):
        if hasattr(family, "tables"):
            classes = np.zeros(size) if family.classes is None else family.classes
            alike = (classes == classes[:, None]) & (classes >= 0)
            total += (
                sum(v * t[lags] for v, t in zip(variances[name][0], family.tables, strict=True))
                * alike
            )
        else:
            blocks = np.split(family.basis.toarray(), len(variances[name]), axis=1)
            for basis, own in zip(blocks, variances[name], strict=True):
                total += sum(
                    v * basis @ m @ basis.T for v, m in zip(own, family.matrices, strict=True)
                )
    of_inputs = variances[posterior.INPUTS].ravel()[series.groups[place]]
    return total + (series.features[place].T * of_inputs) @ series.features[place]


def test_the_gradient_meets_finite_differences(prepared):
    process, (context, *_) = prepared
    series = next(observations(context, process.knee)).take(np.array([0]))
    parts = series.grid.parts(process.feasts, process.usual_rows)
    terms = Group(parts, [series], [np.zeros(series.y.shape)]).terms(process.variances, False)
    seen = np.flatnonzero(series.seen[0])

    def log_likelihood(name, place, change):
        variances = {key: own.copy() for key, own in process.variances.items()}
        variances[name][place] *= np.exp(change)
        matrix = dense_covariance(process, variances, series)[np.ix_(seen, seen)]
        return stats.multivariate_normal(cov=terms.scales[0] * matrix).logpdf(series.u[0, seen])

    for name, own in process.variances.items():
        for place in list(np.ndindex(own.shape))[:4]:
            slope = (log_likelihood(name, place, 1e-3) - log_likelihood(name, place, -1e-3)) / 2e-3
            found = (terms.fit[name][place] - terms.complexity[name][place]) / 2
            assert found == pytest.approx(slope, abs=2e-3), (name, place)


def test_the_posterior_meets_the_dense_formulas(prepared, monkeypatch):
    monkeypatch.setattr(posterior, "ODD", 1e6)
    process, found = prepared
    batches = [(context, each) for context in found for each in observations(context, process.knee)]
    assert sum(len(each) for _, each in batches) == 2
    for context, series in batches:
        table = process.forecast(context).table[series.places]
        middle, upper = (series.scale.apply(table[..., at]) for at in (MIDDLE, MIDDLE + 1))
        for place, seen in enumerate(map(np.flatnonzero, series.seen)):
            matrix = dense_covariance(process, process.variances, series, place)
            gains = np.linalg.solve(matrix[np.ix_(seen, seen)], matrix[seen, -STEPS:]).T
            deviation = np.sqrt(np.diag(matrix[-STEPS:, -STEPS:] - gains @ matrix[seen, -STEPS:]))
            np.testing.assert_allclose(middle[place], gains @ series.u[place, seen], atol=1e-4)
            widths = (upper - middle)[place] / deviation  # One factor, the series' scale, is left.
            np.testing.assert_allclose(widths, widths[0], rtol=1e-3)


def test_one_cycle_teaches_the_year_and_appends_need_no_refit():
    ds = pd.date_range("2022-03-07", periods=82, freq="W-MON")
    truth = 500 * (1 + 0.9 * np.exp(-0.5 * ((ds.day_of_year.to_numpy() - 235) / 12) ** 2))
    y = truth * np.random.default_rng(1).normal(1, 0.03, len(ds))
    model = quorumcast.fit({"ds": ds[:66], "y": y[:66]}, 10)
    ahead = model.append({"ds": ds[66:72], "y": y[66:72]}).forecast().table["yhat"]
    assert np.abs(ahead / truth[72:] - 1).mean() < 0.1


def test_a_table_too_large_to_afford_it_goes_without():
    from quorumcast.fitting.batch import prepare_for_fit
    from quorumcast.fitting.sharing import parts_of, plan_shared
    from quorumcast.options import FitOptions

    header, series = prepare_for_fit(shops(400), FitOptions.of({"horizon": 7}))
    sample = plan_shared(series, header)
    for n_series, wanted in ((2, True), (500, True), (30_000, False)):
        kinds = {kind.TAG for kind, _ in parts_of(replace(sample, n_series=n_series))}
        assert ("gaussian_process" in kinds) == wanted


@pytest.mark.parametrize("lead", [2, 6])
def test_a_past_input_reaches_the_forecasters_that_hold_the_weight(lead):
    rng, ds = np.random.default_rng(lead), pd.date_range("2023-01-02", periods=260 + lead)
    visits = rng.uniform(50, 150, len(ds) + lead)
    y = 200 + 2 * visits[:-lead] + rng.normal(0, 5, len(ds))
    table = pd.DataFrame({"ds": ds, "y": y, "visits": visits[lead:]})
    model = quorumcast.fit(table[:260], 7, past_inputs=["visits"])
    assert model.shared.descriptors.leads == (lead,)
    assert np.abs(model.forecast().table["yhat"][:lead] - y[260:]).mean() < 20
