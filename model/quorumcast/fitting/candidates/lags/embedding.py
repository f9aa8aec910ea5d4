"""Choosing the scaling and the principal components of a design's inputs."""

from dataclasses import replace

import numpy as np

from quorumcast.committee.members.lags.embedding import Embedding, Lags
from quorumcast.committee.transforms import Transform
from quorumcast.fitting.optimise.pca import principal_components
from quorumcast.fitting.paper.components import choose_components
from quorumcast.fitting.prepare.training_set import TrainingSet
from quorumcast.fitting.recipe import Recipe

PCA_ROWS = 5_000  # The PCA reads so many evenly spread rows. More hardly change the components.
WHITENING = 0.2  # the power of its variance that divides a score: 0.5 would make them white
LEAST_VARIANCE = 1e-8  # so that a component of mere rounding is not blown up


def plain_embedding(training: TrainingSet, lags: Lags, transform: Transform) -> Embedding:
    """Build the embedding whose inputs are the standardised taps themselves."""
    values = np.column_stack([transform.apply(training.values[:, 0]), training.values[:, 1:]])
    taps = sum(map(len, lags))
    return Embedding(
        transform=transform,
        centre=values.mean(axis=0),
        scale=np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1.0),
        fed_back=len(training.roles.forecast),
        lags=lags,
        projection=np.eye(taps),
        variances=np.ones(taps),
        kept=np.arange(taps),
    )


def fit_embedding(
    training: TrainingSet,
    lags: Lags,
    transform: Transform,
    recipe: Recipe,
    rng: np.random.Generator,
) -> Embedding:
    """Build the embedding whose inputs are those principal components that the recipe keeps.

    Scores are scaled almost halfway to white: small components become learnable, yet weight
    decay still holds them back more than large ones.
    """
    plain = plain_embedding(training, lags, transform)
    standard = plain.standardise(training.values)
    rows = training.origins(plain.depth, PCA_ROWS)
    taps = plain.read(standard, rows, 1)[:, 0]
    found = principal_components(taps)
    kept = np.arange(len(found.variances))
    if recipe.components != "all":
        scores = found.directions @ taps / np.sqrt(found.variances)[:, None]
        chosen = [
            choose_components(recipe.components, found.variances, scores, target, rng)
            for target in standard[rows, : len(training.roles.targets)].T
        ]
        kept = np.unique(np.concatenate(chosen))
    variances = np.maximum(found.variances[kept], LEAST_VARIANCE)
    gains = variances**-WHITENING
    gains *= recipe.input_scale / np.sqrt(np.mean(variances * gains**2))
    projection = found.directions[kept] * gains[:, None]
    return replace(plain, projection=projection, variances=found.variances, kept=kept)
