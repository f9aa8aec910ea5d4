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

from quorumcast.basics.arrays import TINY, Floats, mean_and_variance
from quorumcast.forecasters.gaussian_process.grid import Part
from quorumcast.forecasters.gaussian_process.inputs import INPUT_EFFECTS
from quorumcast.forecasters.gaussian_process.observations import KNEES, Observations
from quorumcast.forecasters.gaussian_process.posterior import (
    INPUTS,
    Variances,
    condition,
    extra_noise,
    inverse_factor,
    whiten,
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
    """The gradient's two terms by part, each times its variance; and each series' scale."""

    fit: Variances
    complexity: Variances
    scales: Floats


@dataclass
class Group:
    """Batches of series on one grid, and the extra noise of their odd rows.

    Each round renews that noise.
    """

    parts: list[Part]
    batches: list[Observations]
    extra: list[Floats]

    @property
    def size(self) -> int:
        return self.batches[0].grid.size

    def terms(self, variances: Variances, robust: bool) -> Terms:
        """The gradient's terms, summed over the series."""
        inverse = inverse_factor(self.parts, variances, self.size)
        lower = linalg.lapack.dlauum(inverse, lower=True)[0]
        diagonal = np.diagonal(lower).copy()
        of_inputs, solved, taken, scales = np.zeros((2, variances[INPUTS].size)), [], [], []
        for place, series in enumerate(self.batches):
            extra = self.extra[place]
            fit = condition(series, whiten(series, inverse), inverse, variances, extra)
            scales.append(fit.scale + TINY)
            solved.append(fit.solved / np.sqrt(scales[-1])[:, None])
            unroot = np.linalg.inv(np.linalg.cholesky(fit.precision))
            taken.append((unroot @ fit.whitened).reshape(-1, self.size))
            own, inputs = variances[INPUTS].ravel()[series.groups], slice(series.groups.shape[1])
            fitted = fit.weights[:, inputs] ** 2 / own / scales[-1][:, None]
            np.add.at(of_inputs[0], series.groups, fitted)
            np.add.at(of_inputs[1], series.groups, 1 - (unroot[..., inputs] ** 2).sum(axis=1) / own)
            # An odd row's error is measured as if it had no extra noise.
            errors = fit.left_out_errors(diagonal) * (1 + extra * diagonal)
            self.extra[place] = extra_noise(errors, diagonal) * (series.seen & robust)
        # C⁻¹ = L⁻ᵀ (I − A M⁻¹ Aᵀ) L⁻¹, summed over the series.
        alphas, lost = np.vstack(solved), np.vstack(taken) @ inverse
        total = len(alphas) * (lower + lower.T - np.diag(diagonal)) - lost.T @ lost
        fit_terms, complexity = (
            {part.name: variances[part.name] * part.family.traces(matrix) for part in self.parts}
            | {INPUTS: own.reshape(variances[INPUTS].shape)}
            for matrix, own in zip((alphas.T @ alphas, total), of_inputs, strict=True)
        )
        return Terms(fit_terms, complexity, np.concatenate(scales))


def likeliest_knee(groups: Sequence[Group], variances: Variances) -> float:
    """Of `KNEES`, the one on whose scale the rows are likeliest."""
    likelihoods = np.zeros(len(KNEES))
    for group in groups:
        inverse = inverse_factor(group.parts, variances, group.size)
        for batch, extra in zip(group.batches, group.extra, strict=True):
            for place, series in enumerate(replace(batch, knee=knee) for knee in KNEES):
                fit = condition(series, whiten(series, inverse), inverse, variances, extra)
                likelihoods[place] += series.scale.log_slope(series.y)[series.seen].sum()
                likelihoods[place] -= series.counts @ np.log(fit.scale + TINY) / 2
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
    batches = [each for group in groups for each in group.batches]
    scales = np.concatenate([own.scales for own in terms])
    weight = len(scales) ** (CORRELATED_SERIES - 1)
    # The prior is for a series whose variance is one, and the scales can take up any common factor.
    spreads = np.concatenate([mean_and_variance(each.u, each.seen)[1] for each in batches])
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
