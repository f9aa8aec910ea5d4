"""Fitting the variances, which all series share, by their marginal likelihood.

Each series has the covariance s·C with a scale s of its own, which is profiled out. For a
variance θ with the kernel Kᵢ, and with α = C⁻¹u,

    ∂ log p / ∂ log θ = ½ θ (αᵀKᵢα / s − tr(C⁻¹Kᵢ)).

Each round multiplies θ by the ratio of those two terms (MacKay 1992), with the pull of a log-normal
prior added to one of them. That needs no line search, and a few rounds are enough.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from quorumcast.basics.arrays import Floats
from quorumcast.forecasters.gaussian_process.grid import Part
from quorumcast.forecasters.gaussian_process.observations import INPUT_EFFECTS, KNEES, Observations
from quorumcast.forecasters.gaussian_process.posterior import (
    INPUTS,
    Variances,
    condition,
    extra_noise,
    inverse_factor,
    left_out_errors,
)

PRIOR_SD = 1.8  # of a variance's logarithm
BLOCK_SD = 1.5  # The same for one holiday, about the mean of all.
INPUT_PRIORS = (-1.5, -4.0, -4.5, -4.5)  # for each of `INPUT_EFFECTS`
# Until some dates have come twice, the year cannot be told from a wandering level. At these lengths
# in years, so much is added to the logarithms that are expected of its variances.
YEAR_BELIEF = (0.8, 1.2), (-3.0, 0.0)
DAMPING = 0.3  # It is added to both terms, so that a variance with little evidence moves little.
LARGEST_STEP = 2.0  # in a variance's logarithm, in one round
CORRELATED_SERIES = 0.6  # Series share their shocks, so n of them count as n to this power.


class Terms(NamedTuple):
    """By part, the gradient's two terms, each times its variance; and each series' scale."""

    fit: Variances
    complexity: Variances
    scales: Floats


@dataclass
class Group:
    """Series on one grid, and the extra noise of their odd rows, which each round renews."""

    parts: list[Part]
    series: Sequence[Observations]
    extra: Floats

    def terms(self, variances: Variances, robust: bool) -> Terms:
        inverse = inverse_factor(self.parts, variances, self.series[0].grid.size)
        fits = condition(self.series, inverse, variances, self.extra)
        scales = np.array([fit.scale for fit in fits]) + 1e-300
        solved = np.array([fit.residual for fit in fits]) @ inverse / np.sqrt(scales)[:, None]
        # C⁻¹ = L⁻ᵀ (I − A M⁻¹ Aᵀ) L⁻¹, summed over the series.
        lower = linalg.lapack.dlauum(inverse.T)[0].T
        precision = np.diagonal(lower).copy()
        total = len(fits) * (lower + lower.T - np.diag(precision))
        of_inputs = np.zeros((2, variances[INPUTS].size))
        for each, fit, scale in zip(self.series, fits, scales, strict=True):
            unroot = np.linalg.inv(fit.root)
            own = variances[INPUTS].ravel()[each.groups]
            np.add.at(of_inputs[0], each.groups, fit.weights[: len(own)] ** 2 / own / scale)
            np.add.at(of_inputs[1], each.groups, 1 - (unroot[:, : len(own)] ** 2).sum(axis=0) / own)
        taken = np.vstack([np.linalg.solve(fit.root, fit.whitened.T) for fit in fits]) @ inverse
        total -= taken.T @ taken
        # An odd row's error is measured as if it had no extra noise.
        errors = left_out_errors(fits, inverse, precision) * (1 + self.extra * precision)
        self.extra = extra_noise(errors, precision) * [each.seen & robust for each in self.series]
        fit_terms, complexity = (
            {part.name: variances[part.name] * part.family.traces(matrix) for part in self.parts}
            | {INPUTS: own.reshape(variances[INPUTS].shape)}
            for matrix, own in zip((solved.T @ solved, total), of_inputs, strict=True)
        )
        return Terms(fit_terms, complexity, scales)


def likeliest_knee(groups: Sequence[Group], variances: Variances) -> float:
    """Of `KNEES`, the one on whose scale the rows are likeliest."""
    likelihoods = np.zeros(len(KNEES))
    for group in groups:
        inverse = inverse_factor(group.parts, variances, group.series[0].grid.size)
        for place, knee in enumerate(KNEES):
            series = [replace(each, knee=knee) for each in group.series]
            for each, fit in zip(
                series, condition(series, inverse, variances, group.extra), strict=True
            ):
                likelihoods[place] += each.scale.log_slope(each.y[each.seen])
                likelihoods[place] -= each.seen.sum() / 2 * np.log(fit.scale + 1e-300)
    return KNEES[int(likelihoods.argmax())]


def prior_variances(parts: Sequence[Part], n_inputs: int, years: float) -> Variances:
    """Those that are expected of series that are so many `years` long."""
    logs = {p.name: np.tile([own.prior for own in p.kernels], (p.n_blocks, 1)) for p in parts}
    if "year" in logs:
        logs["year"] = logs["year"] + np.interp(years, *YEAR_BELIEF)
    logs[INPUTS] = np.tile(INPUT_PRIORS, (n_inputs, 1)).reshape(-1, len(INPUT_EFFECTS))
    return {name: np.exp(own) for name, own in logs.items()}


def improved(
    variances: Variances, prior: Variances, groups: Sequence[Group], robust: bool
) -> tuple[Variances, float]:
    """The variances after one round, and the usual scale of a series.

    robust: whether odd rows are to count for less in the next round
    """
    terms = [group.terms(variances, robust) for group in groups]
    series = [each for group in groups for each in group.series]
    scales, weight = (
        np.concatenate([own.scales for own in terms]),
        len(series) ** (CORRELATED_SERIES - 1),
    )
    # The prior is for a series whose variance is one, and the scales can take up any common factor.
    spreads = np.array([each.u[each.seen].var() for each in series])
    common = float(np.median(scales / spreads))
    better = {}
    for name, own in variances.items():
        fit = weight * sum(each.fit.get(name, 0 * own) for each in terms)
        complexity = weight * sum(each.complexity.get(name, 0 * own) for each in terms)
        excess = np.log(own * common / prior[name])
        pull = 2 * excess / PRIOR_SD**2
        if len(own) > 1 and name != INPUTS:
            mean = excess.mean(axis=0)
            pull = 2 * ((excess - mean) / BLOCK_SD**2 + mean / PRIOR_SD**2 / len(own))
        up, down = fit + np.maximum(-pull, 0), complexity + np.maximum(pull, 0)
        damping = DAMPING if len(own) == 1 else 2 / BLOCK_SD**2
        step = np.log((np.maximum(up, 0) + damping) / (np.maximum(down, 0) + damping))
        better[name] = own * common * np.exp(step.clip(-LARGEST_STEP, LARGEST_STEP))
    return better, float(np.median(scales)) / common
