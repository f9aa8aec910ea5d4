"""The settings of the one pipeline, and the presets that are made of them."""

from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from quorumcast.errors import InvalidOption
from quorumcast.options import Combining, ComponentRule, Decay, Estimate, Preset, Pruning

CHOICES: dict[str, tuple[str, ...]] = {
    "generalisation": get_args(Estimate),
    "components": get_args(ComponentRule),
    "pruning": get_args(Pruning),
    "decay": get_args(Decay),
    "combiner": get_args(Combining),
}


@dataclass(frozen=True, kw_only=True)
class Effort:
    """The work spent on one design of network. Counts, not seconds, so that a seed fixes a fit."""

    rows: int  # most (window, step, output) rows in one epoch
    epochs: int  # most epochs in one stage
    weights: int  # most weights in one network
    overlap: int = 3  # most windows that cover one row
    tolerance: float = 2e-3  # a stage ends when an epoch gains less than this share
    restarts: int = 1  # most networks for each fold
    work: float = float("inf")  # multiplications, shared by the finalists; 5e10 take about a second


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """One choice for each stage. The defaults are the preset `default`."""

    # The stages that a request can swap.
    generalisation: Estimate = "kfold"
    components: ComponentRule = "all"
    pruning: Pruning = "none"
    decay: Decay = "evidence"
    combiner: Combining = "convex"
    input_noise: float = 0.0  # in standard deviations of each input

    # Which kinds of member are candidates.
    smoothers: bool = True
    linear: bool = True
    networks: Literal["never", "shared", "sparingly", "if_useful", "always"] = "if_useful"
    transforms: bool = True

    # The networks' shape.
    lags: int | None = None  # None searches for the lags and the dead time
    finalists: int = 2  # designs that are trained in full after the search
    hidden: tuple[int, ...] | None = None  # None is one layer, sized to the data
    layer_pca: bool = False  # cut `hidden` down by the PCA of each layer
    skip: bool = True
    activation: Literal["tanh", "sigmoid"] = "tanh"
    input_scale: float = 1.0  # the inputs' root mean square

    # Their training.
    effort: Effort = Effort(
        rows=5_000, epochs=30, weights=300, overlap=5, tolerance=3e-4, restarts=2, work=3.5e11
    )
    state_space: Effort = Effort(rows=6_000, epochs=80, weights=300, work=2.5e11)
    search: Effort = Effort(rows=1_800, epochs=14, weights=160)
    rows_per_epoch: int = 28  # a noisy series gets at most an epoch for so many rows; 0 lifts this
    folds: int = 5
    refit: bool = False  # serve networks trained on all folds, not the folds' own networks
    backpropagation: int = 0  # epochs before Levenberg–Marquardt
    momentum: bool = True  # in Levenberg–Marquardt
    bootstraps: int = 0  # resamples that each network learns in turn
    bootstrap_share: float = 1.0  # of the rows, in each resample
    rise: float = 1.0  # the early stop, as a share above the lowest estimate
    rollout: bool = True  # train through the multi-step forecast
    subcommittees: tuple[int, int] | None = None  # members for low bias and for low variance

    origins: int = 400  # most held-out forecasts, for the weights and the intervals

    @property
    def asks_for_lags(self) -> bool:
        """Whether the recipe swaps a stage that only lag networks go through."""
        own = (self.generalisation, self.components, self.pruning, self.decay, self.input_noise)
        usual = (Recipe.generalisation, Recipe.components, Recipe.pruning, Recipe.decay, 0)
        return self.lags is not None or own != usual

    def __post_init__(self) -> None:
        for stage, valid in CHOICES.items():
            if getattr(self, stage) not in valid:
                raise InvalidOption(
                    f"{stage} cannot be {getattr(self, stage)!r}; choose from {', '.join(valid)}"
                )
        if not 0 <= self.input_noise <= 1:
            raise InvalidOption(f"input_noise must be from 0 to 1, not {self.input_noise}")


PRESETS: dict[Preset, Recipe] = {
    "default": Recipe(),
    "fast": Recipe(
        networks="sparingly",
        finalists=1,
        effort=Effort(rows=2_000, epochs=16, weights=120, overlap=5, tolerance=3e-4),
        search=Effort(rows=800, epochs=7, weights=80),
        state_space=Effort(rows=2_000, epochs=40, weights=200, work=5e10),
        folds=3,
        origins=150,
    ),
    "best": Recipe(
        networks="always",
        finalists=3,
        effort=Effort(
            rows=24_000, epochs=120, weights=700, overlap=6, tolerance=1e-4, restarts=4, work=1.5e13
        ),
        search=Effort(rows=6_000, epochs=40, weights=400, overlap=6, tolerance=1e-4),
        state_space=Effort(rows=12_000, epochs=200, weights=500, work=3e12),
        rows_per_epoch=0,
        origins=800,
    ),
    "paper": Recipe(
        generalisation="resample",
        components="t",
        pruning="elimination",
        decay="none",
        combiner="network",
        smoothers=False,
        linear=False,
        networks="always",
        transforms=False,
        lags=12,
        hidden=(6, 6),
        layer_pca=True,
        skip=False,
        activation="sigmoid",
        input_scale=0.5,
        effort=Effort(rows=2_000, epochs=15, weights=1_000, overlap=3, tolerance=1e-3, restarts=20),
        rows_per_epoch=0,
        folds=3,
        refit=True,
        backpropagation=10,
        momentum=False,
        bootstraps=3,
        bootstrap_share=120 / 209,  # the paper's 120 of the sunspots' 209 rows
        rise=0.2,
        rollout=False,
        subcommittees=(8, 16),
    ),
}


def recipe_for(preset: Preset, **choices: Any) -> Recipe:
    """Return a preset's recipe with some stages swapped. A choice of None keeps the preset's."""
    return replace(PRESETS[preset], **{k: v for k, v in choices.items() if v is not None})
