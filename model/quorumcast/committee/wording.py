"""Each stage's decision in words."""

from collections.abc import Callable
from enum import IntEnum
from types import SimpleNamespace as Facts
from typing import Any

from quorumcast.committee.diagnostics import Decision

Words = tuple[str, str]  # what was chosen, and why

_SEASONS = {
    "given": "as given",
    "fixed_lags": "this preset reads fixed lags",
    "found": "by F tests on one mean for each phase, beside a short autoregression",
}
_COMPONENTS = {
    "all": "every component that varies is kept",
    "variance": "they carry most of the variance",
    "mean_eigenvalue": "their variance is above the mean",
    "scree": "they come before the bend of the scree graph",
    "t": "a t test finds their coefficients in most bootstrapped linear models",
    "chi2": "a likelihood-ratio test misses them in most bootstrapped linear models",
    "f": "an F test finds that the rest add nothing in most bootstrapped linear models",
}


class Verdict(IntEnum):
    """The reason why a series has networks of its own, or has none.

    It has them from `TRAINED` on. The numbers are stored.
    """

    TOO_FEW_ROWS = 0
    SHORT_AND_SEASONAL = 1
    EXACT = 2
    NO_GAIN = 3
    NEWCOMER = 4
    SHARED = 5
    RARE = 6
    ALONE = 100
    ALWAYS = 101
    DRIVEN = 102
    CYCLE = 103
    LONG = 104
    AUTOREGRESSIVE = 105
    CURVED = 106


TRAINED = Verdict.ALONE
_VERDICTS = {
    Verdict.TOO_FEW_ROWS: "the rows are too few to train and judge them",
    Verdict.SHORT_AND_SEASONAL: "they seldom help a short seasonal, monthly or weekly series",
    Verdict.EXACT: "a smoother already fits without error",
    Verdict.NO_GAIN: "neither an autoregression nor a cubic in the last values beats the smoothers",
    Verdict.NEWCOMER: "the series is new to the model, and waits for the next training",
    Verdict.SHARED: "beside the shared forecasters they would not earn their cost",
    Verdict.RARE: "many rows are zero, and there is little to learn but how often one is not",
    Verdict.ALONE: "no other kind of member takes part",
    Verdict.ALWAYS: "this preset always trains them",
    Verdict.DRIVEN: "the series has inputs",
    Verdict.CYCLE: "the period that was found may be a cycle, not a season",
    Verdict.LONG: "the series is long",
    Verdict.AUTOREGRESSIVE: "an autoregression leaves much less error than the smoothers",
    Verdict.CURVED: "a test finds a curved dependence on the last values",
}
_NO_COMBINING = {
    "linear": "with drivers or several targets, weights stay linear",
    "few": "there are too few held-out errors to train one",
}


def worded(decision: Decision) -> dict[str, Any]:
    """Put the first series' decision into words, unless it brings its own `words`."""
    figures = decision.figures()
    choice, reason = figures.pop("words", None) or _WORDING[decision.stage](Facts(**figures))
    return {"stage": decision.stage, "choice": choice, "reason": reason, "figures": figures}


def _selected_members(f: Facts) -> Words:
    how = f"{f.rule} weights, {1 - f.trust:.0%} of the way to a plain mean"
    if not f.trust:
        how = "a plain mean" if f.rule == "mean" else "a plain mean, as the evidence is thin"
    return (
        f"{sum(f.seated)} of {len(f.seated)} candidates, by {how}",
        f"judged on about {f.forecasts:.0f} independent held-out forecasts of {f.steps} steps",
    )


def _combining_network(f: Facts) -> Words:
    if f.obstacle:
        return "none", _NO_COMBINING[f.obstacle]
    return (
        f"{f.topology}, at {f.share:.0%} of its correction" if f.share else "none",
        f"held-out blocks confirmed {'that much' if f.share else 'none'} of what it learned on "
        f"steps 1 to {f.steps}",
    )


def _horizon(f: Facts) -> Words:
    return (
        f"{f.horizon} of the {len(f.error)} steps examined",
        f"the squared error stays under {f.limit:.0%} of the variance that far",
    )


def _topology(f: Facts) -> Words:
    return (
        f"{f.before} cut to {f.after}",
        f"the median, over {len(f.neurons_needed[0])} bootstraps, of the components that carry "
        f"{f.share:.0%} of each layer's output",
    )


_WORDING: dict[str, Callable[[Facts], Words]] = {
    "seasons": lambda f: (", ".join(map(str, f.seasons)) or "none", _SEASONS[f.source]),
    "networks": lambda f: (
        "trained" if f.verdict >= TRAINED else "not trained",
        _VERDICTS[f.verdict],
    ),
    "dead_time": lambda f: (
        ", ".join(f"{name}: {rows}" for name, rows in f.rows.items()),
        "the rows before a long linear model shows a clear response, less one for safety",
    ),
    "search": lambda f: (
        next(iter(f.errors)),
        "it had the lowest held-out multi-step error in quick fits",
    ),
    "inputs": lambda f: (f"{len(f.kept)} of {f.taps} principal components", _COMPONENTS[f.rule]),
    "topology": _topology,
    "training": lambda f: (
        f"{f.networks} of topology {f.topology}: " + ", then ".join(s["name"] for s in f.stages),
        f"each stage kept the last weights near the lowest {f.estimate} estimate of the error on "
        f"new data; weight decay: {f.decay}",
    ),
    "members_horizon": _horizon,
    "subcommittees": lambda f: (
        f"{f.for_bias} for low bias, {len(f.seated) - f.for_bias} for low variance",
        f"ranked on bootstraps of the {f.steps}-step errors; the rest are dropped",
    ),
    "pruning": lambda f: (
        f"{f.kept:.0%} of the connections kept",
        f"by {f.rule}, the others did not lower the error enough to stay",
    ),
    "size": lambda f: (
        f"{f.weights:.0f} weights, {f.effective_parameters:.0f} of them effective, "
        f"for {f.rows} rows",
        "effective parameters are those that the data determine, against the weight decay",
    ),
    "seats": _selected_members,
    "combiner_topology": _topology,
    "combining_network": _combining_network,
    "reliable_horizon": _horizon,
    "intervals": lambda f: (
        f"{'raw' if f.scale == 'none' else f.scale} scale, "
        + ("following the state" if f.by_state else "the same in every state"),
        f"calibrated on held-out errors from {f.origins} origins, up to step {f.steps}",
    ),
    "floor": lambda f: (
        ("0", 'the target was never negative; the option floor="none" lifts this')
        if f.zero
        else ("none", "the target has been negative, or is controlled")
    ),
}
