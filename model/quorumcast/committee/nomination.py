"""Which members stand for seats. Cheap ones always do; networks, where they can help."""

import numpy as np
from scipy import special

from quorumcast.committee.candidates import Candidates
from quorumcast.committee.lag_fitting import fit_lag_members
from quorumcast.committee.lags import candidate_lags
from quorumcast.committee.search import Design, rank_designs
from quorumcast.committee.smoother_fitting import fit_smoothers, tune_smoothers
from quorumcast.committee.study import Study
from quorumcast.committee.task import Floats

LONG = 400  # rows from which networks and tuned smoothers are always worth trying
FEWEST_ROWS = 20  # that a lag member can be trained and judged on
LINEAR_GAIN = 0.8  # an autoregression must cut the smoothers' error variance to this share
NONLINEAR = 1e-4  # the p-value that shows a curved dependence on the lags


def smoothers_apply(study: Study) -> bool:
    """Smoothers follow one target through one record, and know nothing of controls."""
    return (
        study.recipe.smoothers
        and study.n_targets == 1
        and not study.task.roles.controls
        and study.longest_record == len(study.sample)
    )


def smoother_warm_up(study: Study) -> int:
    """The rows that smoothers need before their errors are typical of later ones."""
    rows, season = len(study.sample), max(study.seasons, default=0)
    return max(min(rows // 3, 24), min(3 * season, rows // 2), season + 1, 2)


def nominate(study: Study) -> list[Candidates]:
    candidates, noise = [], np.inf
    if smoothers_apply(study):
        smoothers, noise = fit_smoothers(study)
        candidates.append(Candidates(smoothers, smoothers))
        if len(study.sample) >= LONG and not study.plant:
            tuned = tune_smoothers(study, smoother_warm_up(study))
            candidates.append(Candidates(tuned, tuned))
        study.advance(0.05)
    wanted, reason = _lags_can_help(study, noise)
    study.decide("networks", "trained" if wanted else "not trained", reason)
    return candidates + (_lag_candidates(study) if wanted else [])


def _lag_candidates(study: Study) -> list[Candidates]:
    lags, recipe = candidate_lags(study), study.recipe
    finalists = []
    if recipe.linear:
        finalists += rank_designs(study, [Design(lags=own, linear=True) for own in lags], 0.1)[:1]
    designs = [Design(lags=own) for own in (lags[1:] if len(lags) > 3 else lags)]
    finalists += rank_designs(study, designs, 0.3)[: recipe.finalists]
    candidates = []
    for index, design in enumerate(finalists, start=1):
        candidates.append(fit_lag_members(study, design))
        if not design.linear:
            study.advance(0.3 + 0.6 * index / len(finalists))
    return candidates


def _lags_can_help(study: Study, noise: float) -> tuple[bool, str]:
    """`noise` is the smoothers' one-step error variance, relative to the target's."""
    rows = np.count_nonzero(study.sample.observed[:, 0])
    if not smoothers_apply(study):
        return True, "no other kind of member takes part"
    if rows < FEWEST_ROWS + 2 * max(study.seasons, default=0):
        return False, f"{rows} rows are too few to train and judge them"
    if noise < 1e-20:
        return False, "a smoother already fits without error"
    if study.recipe.networks == "always":
        return True, "this preset always trains them"
    if study.task.roles.drivers:
        return True, "the series has inputs"
    if rows >= LONG:
        return True, "the series is long"
    target = study.sample.values[:, 0]
    linear, curvature = lag_tests(study.curved[0].apply(target) if study.curved else target)
    if linear < LINEAR_GAIN * noise:
        return True, f"an autoregression leaves {linear / noise:.0%} of the smoothers' error"
    if curvature[0] < NONLINEAR and curvature[1] < LINEAR_GAIN * noise:
        return True, f"a test finds a curved dependence on the last values (p = {curvature[0]:.1g})"
    return False, "neither an autoregression nor a cubic in the last values beats the smoothers"


def lag_tests(target: Floats) -> tuple[float, tuple[float, float]]:
    """Leave-one-out error variances, relative to the target's, of a linear and a cubic model.

    With the second comes the p-value of its terms, after Teräsvirta, Lin and Granger (1993).
    """
    order = min(4, len(target) // 10)
    standard = (target - target.mean()) / target.std()
    lags = np.array([standard[order - lag : -lag] for lag in range(1, order + 1)])
    first, second = lags[:2]
    powers = [first**2, first * second, second**2, first**3, first**2 * second, second**3]
    design = np.vstack([np.ones(lags.shape[1]), lags, powers]).T
    basis = np.linalg.qr(design)[0]
    ahead = standard[order:]
    fitted = (basis * (ahead @ basis)).cumsum(axis=1)[:, [order, -1]]
    leverage = (basis**2).cumsum(axis=1)[:, [order, -1]]
    residuals = ahead[:, None] - fitted
    left_out = ((residuals / np.maximum(1 - leverage, 1e-6)) ** 2).mean(axis=0)
    linear, cubic = (residuals**2).sum(axis=0) + 1e-300
    freedom = len(ahead) - design.shape[1]
    p_value = special.fdtrc(
        len(powers), freedom, max(linear / cubic - 1, 0) * freedom / len(powers)
    )
    return float(left_out[0]), (float(p_value), float(left_out[1]))
