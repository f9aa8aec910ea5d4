"""The cheap test of whether networks can help a short series, before any is trained."""

import numpy as np
from scipy import special

from quorumcast.arrays import Floats
from quorumcast.committee.members.smoothers.smoothers import Scale, Smoothers
from quorumcast.fitting.context import FitContext
from quorumcast.fitting.prepare.seasons import CUSTOMARY

LONG = 400  # rows from which networks and tuned smoothers are always worth trying
FEWEST_ROWS = 50  # that a lag member can be trained and judged on
STEPS = 4
# The shares of the smoothers' error variance, one and several steps ahead, to get under.
NEAR_GAIN, FAR_GAIN = 0.7, 0.5
CURVED = 1e-4  # the p-value that shows a curved dependence on the lags


def lags_can_help(context: FitContext, smoothers: Smoothers, noise: Floats) -> tuple[bool, str]:
    """The verdict and its reason. `noise` is each smoother's one-step error variance."""
    rows = np.count_nonzero(context.training.observed[:, 0])
    if rows < (12 if context.spec.roles.drivers else FEWEST_ROWS) + 2 * max(
        context.seasons, default=0
    ):
        return False, f"{rows} rows are too few to train and judge them"
    usual = context.foretold or set(context.seasons) <= set(CUSTOMARY)
    seasonal = context.seasons and usual and rows < LONG and not context.spec.roles.drivers
    if seasonal and context.recipe.networks == "sparingly":
        return False, "they seldom help a short seasonal series, and this preset does not try"
    levels = smoothers.levels(context.training.values)[0]
    levels[smoothers.scales == Scale.SEASONS] = context.training.values[:, 0]
    spread = levels.var(axis=1)
    if (noise <= 1e-20 * spread + 1e-300).any() and not context.spec.roles.drivers:
        return False, "a smoother already fits without error"
    if context.recipe.networks == "always":
        return True, "this preset always trains them"
    if context.spec.roles.drivers:
        return True, "the series has inputs"
    if not usual:
        return True, "the period that was found may be a cycle, not a season"
    if rows >= LONG:
        return True, "the series is long"
    best = int((noise / spread).argmin())
    linear, cubic, p_value = autoregression_errors(levels[best])
    near = linear[0] / noise[best]
    far = linear[1] / noise[best] / (smoothers.response(STEPS)[best] ** 2).sum()
    # Seasons leave an autoregression more room to win by chance.
    gain = FAR_GAIN if context.seasons else NEAR_GAIN
    if near < gain or (far < FAR_GAIN and not context.seasons):
        return True, f"an autoregression leaves {min(near, far):.0%} of the smoothers' error"
    if p_value < CURVED and cubic < gain * noise[best]:
        return True, f"a test finds a curved dependence on the last values (p = {p_value:.1g})"
    return False, "neither an autoregression nor a cubic in the last values beats the smoothers"


def autoregression_errors(series: Floats) -> tuple[Floats, float, float]:
    """Leave-one-out error variances of a linear model at steps 1 and `STEPS`, and of a cubic.

    Last comes the p-value of the cubic's terms, after Teräsvirta, Lin and Granger (1993).
    """
    order, spread = int(np.clip(len(series) // 12, 2, 16)), series.std()
    standard = (series - series.mean()) / spread
    rows = np.arange(order, len(series) - STEPS + 1)
    lags = standard[rows - np.arange(1, order + 1)[:, None]]
    first, second = lags[:2]
    powers = [first**2, first * second, second**2, first**3, first**2 * second, second**3]
    basis = np.linalg.qr(np.vstack([np.ones(len(rows)), lags, powers]).T)[0]

    def fit(columns: Floats, ahead: Floats) -> tuple[float, float]:
        residuals = ahead - columns @ (ahead @ columns)
        left_out = residuals / np.maximum(1 - np.vecdot(columns, columns), 1e-6)
        variance = float(left_out @ left_out) / len(rows) * spread**2
        return float(residuals @ residuals) + 1e-300, variance

    straight = basis[:, : order + 1]
    (linear, near), (_, far) = (
        fit(straight, standard[rows]),
        fit(straight, standard[rows + STEPS - 1]),
    )
    cubic, curved = fit(basis, standard[rows])
    freedom = len(rows) - basis.shape[1]
    p_value = special.fdtrc(
        len(powers), freedom, max(linear / cubic - 1, 0) * freedom / len(powers)
    )
    return np.array([near, far]), curved, float(p_value)
