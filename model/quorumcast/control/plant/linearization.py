"""`linearize`: the state-space map's tangent, in the textbook form.

Around v₀ the map gives x⁺ ≈ f(v₀) + A·δx + F·δi⁺ + G·δc, where i⁺ are the next row's inputs and
c this row's controls. In the textbook form all of u belongs to one row. Taking the inputs'
immediate effect F·δi out of the state gives that, with

    B = (A·F, G),        D = (C·F, 0).

At the point itself δi = 0, so there x is the map's state, as it is everywhere without `inputs`.
"""

from collections.abc import Mapping

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.basics.notices import Notice
from quorumcast.committee.committee import Committee
from quorumcast.control.options import LinearizeOptions, check_names
from quorumcast.control.plant.state_space import StateSpace, state_space
from quorumcast.control.results import Linearization
from quorumcast.data.series import tagged
from quorumcast.data.table import listing
from quorumcast.errors import InvalidData, InvalidOption, Unsupported
from quorumcast.forecasting.subjects import Subject

Point = tuple[list[Floats], Floats]  # each group's states, and the rows that led to them


def linearize(subject: Subject, options: LinearizeOptions) -> Linearization:
    """Linearise at `options.steady_state`, or else at the last row of the subject's history."""
    committee, notices = subject.fitted.committee, list(subject.notices)
    space, roles = state_space(committee, "linearize"), committee.roles
    if options.steady_state is None:
        states, values = _at_last_row(space, subject, notices)
    else:
        states, values = _at_rest(space, committee, options.steady_state, notices)

    x, u = space.state(states, values), values[-1, len(roles.forecast) :]
    stepped, signals = space.dynamics.step(x, space.dynamics.drive(u))
    by_state, by_drivers = np.hsplit(space.dynamics.slopes(signals), [space.size])
    immediate = by_drivers * (np.arange(len(u)) < len(roles.inputs))
    entry, feedthrough = by_drivers - immediate + by_state @ immediate, space.output @ immediate
    return Linearization(
        A=by_state,
        B=entry,
        C=space.output,
        D=feedthrough,
        offset=stepped - by_state @ x - entry @ u,
        output_offset=-feedthrough @ u,
        x=x,
        u=u,
        y=space.output @ x,
        state=space.layout,
        inputs=list(roles.known),
        outputs=list(roles.targets),
        notices=tuple(tagged(notices, subject.series.id)),
    )


def _at_last_row(space: StateSpace, subject: Subject, notices: list[Notice]) -> Point:
    start = subject.fitted.committee.history_spec.start_one(subject.record, np.empty((0, 0)))
    if start.skipped:
        raise InvalidData("the last row of history has no target, so there is no state there")
    notices += start.notices[0]
    values = start.rows.values[0]
    return [group.states(values, len(values)) for group in space.groups], values


def _at_rest(
    space: StateSpace, committee: Committee, given: Mapping[str, float], notices: list[Notice]
) -> Point:
    roles, targets = committee.roles, len(committee.roles.targets)
    check_names("steady_state", given, roles.columns, "columns")
    if absent := [name for name in roles.known if name not in given]:
        raise InvalidOption(f"steady_state: needs a value of {listing(absent)}")
    usual = zip(roles.columns, space.groups[0].centre, strict=True)
    levels = np.array([given.get(name, centre) for name, centre in usual])
    guessed, states, outputs = any(name in given for name in roles.targets), [], np.zeros(targets)
    for group in space.groups:
        statics, state = group.statics(group.plant), group.near(levels)
        rest = statics.rest(state if guessed else statics.settled(state, levels), levels)
        if not rest.found.all():
            raise Unsupported(
                "steady_state: the model does not come to rest there, as happens with an "
                "integrating plant or outside the trained range; give the targets' values too, "
                "or use `history`"
            )
        states.append(np.pad(rest.state, ((0, 0), (0, group.dynamics.states - group.plant.states))))
        outputs += (group.shares * rest.levels[:, :targets]).sum(axis=0)
    levels[:targets] = outputs
    notices += committee.history_spec.out_of_range(levels[None, None])[0]
    return states, levels[None]
