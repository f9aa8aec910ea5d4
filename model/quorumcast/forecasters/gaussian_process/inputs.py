"""The inputs of one series, as the features whose weighted sum is their effect."""

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints

MAX_LABELS = 16  # Of a text input, the first so many get an effect.
MAX_RICH_INPUTS = 8  # With more inputs than this, each has one straight effect and no other.
KNOTS, MANY_VALUES = 6, 8  # An input with so many values may act along a curve with so many knots.
DRIFTS = 3  # The stretches of the history in which an input's effect may have changed.
RECENT_ROWS = 5  # A past input is expected to stay at its mean over so many rows.
REACH = 0.5  # An input acts up to this share of its range beyond that range.
INPUT_EFFECTS = ("straight", "curved", "a row later", "changing")


def input_features(x: Floats, seen: Bools, categories: tuple[int, ...]) -> tuple[Floats, Ints]:
    """The features (n_rows, n_features), and each one's place among the inputs' variances.

    x: (n_rows, n_inputs), past and ahead. seen: the rows of the past that have a target.
    """
    columns, groups = [np.zeros((len(x), 0))], list[int]()
    for place, values in enumerate(x.T):
        if not len(known := (past := values[: len(seen)][seen])[~np.isnan(past)]):
            continue
        if place < len(categories) and categories[place]:
            effects = [values[:, None] == np.unique(known)[:MAX_LABELS] * 1.0]
        else:
            effects = _effects_of_number(values, known, seen, x.shape[1] <= MAX_RICH_INPUTS)
        for kind, own in enumerate(effects):
            varies = np.ptp(own[: len(seen)][seen] * 1.0, axis=0) > 0
            columns.append(own[:, varies])
            groups += [place * len(INPUT_EFFECTS) + kind] * int(varies.sum())
    return np.hstack(columns), np.array(groups, np.int64)


def _effects_of_number(values: Floats, known: Floats, seen: Bools, rich: bool) -> list[Floats]:
    """One matrix for each of `INPUT_EFFECTS`."""
    first, size = int(seen.argmax()), len(seen)
    low, span = known.min(), np.ptp(known) or np.inf
    usual = np.where(np.arange(len(values)) < size, known.mean(), known[-RECENT_ROWS:].mean())
    share = ((np.where(np.isnan(values), usual, values) - low) / span).clip(-REACH, 1 + REACH)
    straight = (share - (known.mean() - low) / span)[:, None]
    if not rich:
        return [straight]
    knots = np.linspace(0, 1, KNOTS if len(np.unique(known)) >= MANY_VALUES else 0)
    curved = np.exp(-0.5 * ((share.clip(0, 1)[:, None] - knots) * (KNOTS - 1)) ** 2)
    age = np.arange(len(values)) - first
    earlier = straight[np.maximum(age - 1, 0) + first]
    stretches = (age[:, None] * DRIFTS / (size - first) - np.arange(DRIFTS)).clip(0, 1)
    return [straight, curved, earlier, straight * stretches]
