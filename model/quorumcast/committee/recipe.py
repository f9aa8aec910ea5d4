"""The settings of the one pipeline, and the presets that are made of them."""

from dataclasses import dataclass, replace
from typing import Any, Literal

Preset = Literal["fast", "default", "best", "paper"]
Estimate = Literal["aic", "fpe", "mdl", "split", "kfold", "bootstrap"]
ComponentRule = Literal["all", "variance", "mean_eigenvalue", "scree", "t", "chi2", "f"]
Pruning = Literal["none", "elimination", "obd", "obs"]
Decay = Literal["none", "fixed", "evidence"]
Combining = Literal["mean", "convex", "covariance", "evidence", "network"]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """One choice for each stage."""

    generalisation: Estimate = "kfold"
    components: ComponentRule = "all"
    pruning: Pruning = "none"
    decay: Decay = "evidence"
    combiner: Combining = "convex"
    input_noise: float = 0.0


PRESETS: dict[Preset, Recipe] = {p: Recipe() for p in ("fast", "default", "best", "paper")}


def recipe_for(preset: Preset, **choices: Any) -> Recipe:
    """A preset with some stages swapped; a choice of None keeps the preset's."""
    return replace(PRESETS[preset], **{k: v for k, v in choices.items() if v is not None})
