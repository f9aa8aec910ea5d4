"""The rules for how many principal components to keep (paper III-A; report 1.4, 5.1)."""

import numpy as np
from scipy import special

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.fitting.optimise.pca import ROUNDING
from quorumcast.fitting.paper.estimates import bootstrap
from quorumcast.options import ComponentRule

VARIANCE_SHARE = 0.8  # report 1.4.3
# A component is kept if it passes its test at this level in most of so many bootstraps.
SIGNIFICANCE, RESAMPLES = 0.05, 15


def count_for_share(variances: Floats, share: float) -> int:
    """Count the first components that together carry this `share` of the variance."""
    return int(np.searchsorted(variances.cumsum(), share * variances.sum() * (1 - ROUNDING))) + 1


def choose_components(
    rule: ComponentRule,
    variances: Floats,
    scores: Floats,
    target: Floats,
    rng: np.random.Generator,
) -> Ints:
    """Return the indices of the components that a `rule` keeps.

    scores: (n_components, n_rows)
    target: (n_rows,)
    """
    count = len(variances)
    if rule == "variance":
        count = count_for_share(variances, VARIANCE_SHARE)
    elif rule == "mean_eigenvalue":
        count = int(np.count_nonzero(variances > variances.mean()))
    elif rule == "scree":
        count = int(np.argmax(np.linspace(variances[0], variances[-1], count) - variances))
    elif rule != "all":
        draws = bootstrap(np.ones((RESAMPLES, len(target)), dtype=bool), 1, rng)
        votes = [p_values(rule, scores, target, drawn) < SIGNIFICANCE for drawn in draws]
        significant = np.mean(votes, axis=0) > 0.5
        if rule == "f":
            count = int(np.argmin([*significant, False]))
        elif significant.any():
            return np.flatnonzero(significant)
        else:
            count = 1
    return np.arange(max(count, 1))


def p_values(rule: ComponentRule, scores: Floats, target: Floats, drawn: Floats) -> Floats:
    """Test the components in a linear model of them all, with row i counted `drawn[i]` times.

    `t` and `chi2` test each component alone; `f` tests it together with all later ones.
    """
    root = np.sqrt(drawn)
    design = np.vstack([np.ones(len(target)), scores, target]) * root
    factor = np.linalg.cholesky(
        design @ design.T + np.diag(ROUNDING * (np.vecdot(design, design) + 1))
    )
    projections, residual = factor[-1, :-1], factor[-1, -1] ** 2
    rows = drawn.sum()
    freedom = max(rows - len(projections), 1)
    if rule == "f":
        left_out = np.arange(len(scores), 0, -1)
        explained = (projections[:0:-1] ** 2).cumsum()[::-1]
        return np.asarray(
            special.fdtrc(left_out, freedom, explained / left_out / residual * freedom)
        )
    inverse = np.linalg.inv(factor[:-1, :-1])
    rise = ((projections @ inverse) ** 2 / np.vecdot(inverse.T, inverse.T))[1:] / residual
    if rule == "t":
        return np.asarray(2 * special.stdtr(freedom, -np.sqrt(rise * freedom)))
    return np.asarray(special.chdtrc(1, rows * np.log1p(rise)))
