"""Principal components and the rules that choose among them."""

import numpy as np
import pytest
from scipy import stats

from quorumcast.fitting.optimise.pca import principal_components
from quorumcast.fitting.paper.components import choose_components, p_values


def test_components_meet_a_hand_worked_matrix():
    found = principal_components(np.array([[3.0, -3, 1, -1], [3, -3, -1, 1], [7, 7, 7, 7]]))
    np.testing.assert_allclose(found.variances, [9, 1])
    np.testing.assert_allclose(np.abs(found.directions), np.sqrt([[0.5, 0.5, 0]] * 2), atol=1e-12)


@pytest.mark.parametrize(
    ("rule", "kept"),
    [
        ("all", [0, 1, 2, 3, 4, 5]),
        ("variance", [0, 1, 2]),
        ("mean_eigenvalue", [0, 1]),
        ("scree", [0, 1]),
        ("t", [0, 3]),
        ("chi2", [0, 3]),
        ("f", [0, 1, 2, 3]),
    ],
)
def test_each_rule_keeps_what_it_should(rule, kept):
    rng = np.random.default_rng(3)
    *scores, noise = np.linalg.qr(rng.normal(size=(300, 7)))[0].T
    variances, target = np.array([5, 2.5, 0.9, 0.7, 0.5, 0.4]), scores[0] + scores[3] + noise
    assert choose_components(rule, variances, np.array(scores), target, rng).tolist() == kept


def test_p_values_meet_explicit_refits_on_the_repeated_rows():
    rng = np.random.default_rng(0)
    scores, drawn = rng.normal(size=(3, 40)), rng.integers(0, 3, 40)
    target = 0.3 * scores[1] + rng.normal(size=40)
    rows = np.repeat(np.arange(40), drawn)

    def error(kept):
        design = np.vstack([np.ones(len(rows)), scores[kept][:, rows]]).T
        return np.linalg.lstsq(design, target[rows])[1][0]

    full, freedom = error([0, 1, 2]), len(rows) - 4
    expected = {
        "t": 2 * stats.t.sf(np.sqrt((error([0, 2]) / full - 1) * freedom), freedom),
        "chi2": stats.chi2.sf(len(rows) * np.log(error([0, 2]) / full), 1),
        "f": stats.f.sf((error([0]) / full - 1) * freedom / 2, 2, freedom),
    }
    for rule, p_value in expected.items():
        assert p_values(rule, scores, target, drawn * 1.0)[1] == pytest.approx(p_value)
