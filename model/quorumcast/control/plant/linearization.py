"""`linearize`: the state-space map's tangent, in the textbook form.

Around v₀ the map gives x⁺ ≈ f(v₀) + A·δx + F·δi⁺ + G·δc, where i⁺ are the next row's inputs and
c this row's controls. In the textbook form all of u belongs to one row. Taking the inputs'
immediate effect F·δi out of the state gives that, with

    B = (A·F, G),        D = (C·F, 0).

At the point itself δi = 0, so there x is the map's state, as it is everywhere without `inputs`.
"""

from collections.abc import Mapping

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.control.options import LinearizeOptions, check_names
from quorumcast.control.plant.equilibrium import find_equilibrium
from quorumcast.control.plant.simulation import hold_controls
from quorumcast.control.plant.state_space import SHARED, StateSpace, plant_groups, state_space
from quorumcast.control.results import Linearization
from quorumcast.data.series import tagged
from quorumcast.data.table import listing
from quorumcast.errors import InvalidData, InvalidOption, Unsupported
from quorumcast.forecasting.subjects import Subject
from quorumcast.notices import Notice


def linearize(subject: Subject, options: LinearizeOptions) -> Linearization:
    """At `options.steady_state`, or else at the last row of the history or of the stored rows."""
    committee, notices = subject.fitted.committee, list(subject.notices)
    space, roles = state_space(committee, "linearize"), committee.roles
    if options.steady_state is None:
        point = _at_last_row(space, subject, notices)
    else:
        point = _at_rest(space, options.steady_state, notices)

    x, u = np.split(point, [space.size])
    stepped, slope = space.expand(point)
    by_state, by_drivers = np.hsplit(slope, [space.size])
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


def _at_last_row(space: StateSpace, subject: Subject, notices: list[Notice]) -> Floats:
    committee = space.committee
    history, _ = hold_controls(subject.record, committee.roles)
    start = committee.history_spec.start_one(history, np.empty((0, 0)))
    if start.skipped:
        raise InvalidData("the last row of history has no target, so there is no state there")
    notices += start.notices[0]
    return space.read(
        np.concatenate([start.rows.values[0], start.rows.values[0][-1:]]), start.rows.end - 1
    )


def _at_rest(space: StateSpace, given: Mapping[str, float], notices: list[Notice]) -> Floats:
    committee = space.committee
    roles, groups = committee.roles, plant_groups(committee, "linearize")
    check_names("steady_state", given, roles.columns, "columns")
    if absent := [name for name in roles.known if name not in given]:
        raise InvalidOption(f"steady_state: needs a value of {listing(absent)}")
    usual = zip(roles.columns, groups[0].embedding.centre, strict=True)
    levels = np.array([given.get(name, centre) for name, centre in usual])
    guessed = any(name in given for name in roles.targets)
    rests = [find_equilibrium(group, levels[None], settle=not guessed) for group in groups]
    if not all(rest.found.all() for rest in rests):
        raise Unsupported(
            "steady_state: the model does not come to rest there, as happens with an integrating "
            "plant or outside the trained range; give the targets' values too, or use `history`"
        )
    outputs = np.concatenate([rest.outputs[:, 0] for rest in rests])
    levels[: outputs.shape[1]] = outputs.mean(axis=0)
    notices += committee.history_spec.out_of_range(levels[None][None])[0]
    return np.array(
        [
            levels[column] if network == SHARED else outputs[network, column]
            for network, column, _ in space.entries
        ]
    )
