"""A committee for a series with too few rows to fit one: its level, and wide intervals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quorumcast.basics.notices import Notice
from quorumcast.basics.records import Record
from quorumcast.committee.calibration import Calibration
from quorumcast.committee.committee import Committee
from quorumcast.committee.diagnostics import Diagnostics
from quorumcast.committee.distribution import SCORES
from quorumcast.committee.ensemble import Ensemble
from quorumcast.committee.history import HistorySpec
from quorumcast.committee.members.smoothers.smoothers import Scale, Smoothers
from quorumcast.committee.regressors import categories_of, sources
from quorumcast.committee.transforms import RAW
from quorumcast.fitting.calibrate.noise import PRIOR_SHAPE
from quorumcast.fitting.candidates.smoothers.members import SHORT_SPAN
from quorumcast.fitting.prepare.bounds import settle_bounds
from quorumcast.fitting.prepare.cleaning import FEWEST_KEPT, from_launch, plain_cleaner
from quorumcast.fitting.prepare.training_batch import TrainingBatch
from quorumcast.fitting.prepare.training_set import gather
from quorumcast.fitting.spec import FitSpec

LEVEL_POLE = 0.7  # the weight of a row, relative to the next one
# The first step's mean error: the rows' own scatter, and this share of their size over their count.
UNSEEN_SCATTER = 0.5
GROWTH = 0.3  # between a steady level's and a random walk's
PERSISTENCE = 0.5

_NOTICE = Notice(
    "few_rows", "the rows are too few to fit to, so the forecast is little more than their level"
)


def just_launched(records: Sequence[Record], spec: FitSpec) -> bool:
    """Whether only the zeros before its launch give a series enough rows for a fit."""
    if not records[0].y[0, 0] <= 0 or not spec.suits_smoothers(len(records)):
        return False
    training = gather(records, spec.roles)
    return len(from_launch(training, spec)) < min(FEWEST_KEPT, len(training))


def prior_committee(records: Sequence[Record], spec: FitSpec) -> Committee:
    """A committee that follows the level of one record. The known drivers have no effect."""
    training = gather(
        [replace(record, x=np.nan_to_num(record.x)) for record in records], spec.roles
    )
    training = from_launch(training, spec)
    batch, target = TrainingBatch.of([training], len(training)), training.values[:, 0]
    width = target.std() + UNSEEN_SCATTER * np.abs(target).mean() / len(target) ** 0.5
    level = Smoothers(
        names=("smoother: recent level",),
        transform=RAW,
        scales=np.array([Scale.NOTHING]),
        seasons=(),
        zeros=np.array([[[1.0, 0, 0]]]),
        poles=np.array([[[LEVEL_POLE, 0, 0]]]),
        gains=(),
        memory=np.ones(1),
        drift=np.zeros((1, 2)),
        effects=np.zeros((1, 1, len(sources(categories_of(spec.roles))[0]))),
        categories=categories_of(spec.roles),
        span=SHORT_SPAN,
    )
    calibration = Calibration(
        transform=RAW,
        widths=np.full((1, 1, 1), width),
        growth=np.full((1, 1), GROWTH),
        offset=np.zeros((1, 1)),
        scores=SCORES,
        shape=PRIOR_SHAPE[None, None],
        state=None,
        persistence=np.full((1, 1, 1), PERSISTENCE),
        coupling=np.ones((1, 1, 1)),
        mean_is_point=np.zeros(1, dtype=bool),
    )
    bounds, floor = settle_bounds(batch, spec)
    return Committee(
        horizon=spec.horizon,
        seasons=(),
        history_spec=HistorySpec(
            roles=spec.roles,
            season=1,
            needed=1,
            depth=0,
            memory=SHORT_SPAN,
            ranges=batch.ranges,
            cleaner=plain_cleaner(batch, spec, ()),
        ),
        ensemble=Ensemble(groups=(level,), weights=np.ones((1, 1, 2, 1)), steps=1, network=None),
        calibration=calibration,
        bounds=bounds,
        zero_floor=spec.floor is None,
        diagnostics=Diagnostics(
            members=np.full((1, 1, 2, 1), np.nan),
            error=np.empty((1, 0, 1)),
            decisions=floor,
            notices=[(_NOTICE,)],
        ),
    )
