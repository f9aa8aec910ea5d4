"""A log as standardised columns, and the linear model of each column that is forecast."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.basics.option_types import MAX_DEAD_TIME
from quorumcast.fitting.candidates.state_space.long_arx import OutputLog
from quorumcast.fitting.candidates.state_space.realisation import Output
from quorumcast.fitting.candidates.state_space.sampling import usual_period
from quorumcast.fitting.candidates.state_space.structure import PriorKnowledge, identify
from quorumcast.fitting.candidates.state_space.transfer import centred, refine
from quorumcast.fitting.context import FitContext

MAX_ROWS = 20_000  # Only the newest rows are used: this many fix a model of this size well enough.
LONGEST_PAST_DEAD_TIME = 40  # Each row of a past input's dead time costs a state, so it is limited.
FOLD_ITERATIONS = 3  # This many lead from the fit on all rows to that without a fold.
# A dead time may last up to one part in so many of the log, and in so many of its longest record.
DEAD_TIMES_IN_LOG, DEAD_TIMES_IN_RECORD = 10, 4


@dataclass(frozen=True)
class StandardisedLog:
    """A plant's newest training rows, with each column standardised.

    values: (n_rows, n_columns), standardised by `centre` and `scale`
    """

    context: FitContext
    values: Floats
    observed: Bools
    age: Ints
    folds: Ints
    centre: Floats
    scale: Floats

    @classmethod
    def of(cls, context: FitContext) -> "StandardisedLog":
        """Take the rows from the context's training set."""
        training, newest = context.training, slice(-MAX_ROWS, None)
        values, age = training.values[newest], training.age[newest]
        centre, varies = values.mean(axis=0), np.ptp(values, axis=0) > 0
        centre, scale = np.where(varies, centre, values[0]), np.where(varies, values.std(axis=0), 1)
        return cls(
            context,
            (values - centre) / scale,
            training.observed[newest],
            np.minimum(age, np.arange(len(age))),
            context.folds[0, newest],
            centre,
            scale,
        )

    @cached_property
    def longest_dead_time(self) -> int:
        """A tenth of the log, if its records leave room for that."""
        return min(
            -(-len(self.age) // DEAD_TIMES_IN_LOG),
            int(self.age.max()) // DEAD_TIMES_IN_RECORD,
            MAX_DEAD_TIME,
        )

    @cached_property
    def sample_every(self) -> tuple[int, ...]:
        """The rows between two readings of each output and input, as given or as logged."""
        roles, given = self.context.spec.roles, dict(self.context.spec.sample_every)
        return tuple(
            given.get(name) or usual_period(self.observed[:, column])
            for column, name in enumerate(roles.forecast + roles.inputs)
        )

    def read(self, taps: Ints) -> Floats:
        """Read some taps: (n_rows, n_taps). A record is steady before its first row."""
        rows = np.arange(len(self.age))[:, None] - np.minimum(self.age[:, None], taps[:, 1])
        return self.values[rows, taps[:, 0]]

    def sources(self, column: int) -> Ints:
        """List the columns that may drive this one, each with the first lag at which it can."""
        roles = self.context.spec.roles
        first = len(roles.targets if column < len(roles.targets) else roles.forecast)
        text = list(compress(roles.inputs, roles.categories))
        pairs = [
            (driver, int(roles.columns[driver] not in roles.inputs))
            for driver in range(first, len(roles.columns))
            if self.values[:, driver].any() and roles.columns[driver] not in text
        ]
        return np.array(pairs, dtype=np.int64).reshape(-1, 2)


def linear_outputs(
    log: StandardisedLog, column: int, integrating: tuple[str, ...] | None
) -> list[Output]:
    """Identify a column's linear model on all rows, and then refit it without each fold.

    integrating: the names of the targets that integrate, or None to find out
    """
    context, sources = log.context, log.sources(column)
    output_log = OutputLog(
        log.values[:, column], log.observed[:, column], log.age, log.read(sources).T
    )
    model, skipped = identify(
        output_log, _knowledge(log, column, sources, integrating), context.meter.tick
    )
    models = [centred(output_log, model, skipped, output_log.seen)]
    for fold in range(context.recipe.folds):
        counted = output_log.seen & (log.folds != fold)
        own = refine(output_log, model, skipped, counted, FOLD_ITERATIONS)
        models.append(
            centred(output_log, own, skipped, counted) if own.variance < np.inf else model
        )
    return [Output(column, sources, replace(own, variance=min(own.variance, 1))) for own in models]


def _knowledge(
    log: StandardisedLog, column: int, sources: Ints, integrating: tuple[str, ...] | None
) -> PriorKnowledge:
    spec = log.context.spec
    roles, target = spec.roles, column < log.context.n_targets
    names = [roles.columns[driver] for driver in sources[:, 0]]
    longest = [
        min(log.longest_dead_time, LONGEST_PAST_DEAD_TIME)
        if name in roles.past_inputs
        else log.longest_dead_time
        for name in names
    ]
    given = dict(spec.dead_time) if target else {}
    dead = {at: given[name] for at, name in enumerate(names) if name in given}
    integrates = None if integrating is None else roles.columns[column] in integrating
    return PriorKnowledge(longest, dead, integrates if target else False, not target, spec.horizon)
