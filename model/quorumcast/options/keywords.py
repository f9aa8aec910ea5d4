"""The options as the keywords of functions, for `help` and for editors.

The options' classes define each type, default and description, which `with_keywords` shows. An
editor runs no code, so the names alone are listed here too, and a test holds them to the classes.
"""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, TypedDict, TypeVar

from quorumcast.basics.option_types import Options

Function = TypeVar("Function", bound=Callable[..., Any])

_HELP_WIDTH = 88  # Descriptions are wrapped to so many characters.


def with_keywords(*groups: type[Options]) -> Callable[[Function], Function]:
    """Show the fields of `groups` in a function's signature and help, in place of `**options`."""

    def show(function: Function) -> Function:
        signature, lines = inspect.signature(function), ["", "Options", "-------"]
        shown = {n: own for n, own in signature.parameters.items() if own.kind != own.VAR_KEYWORD}
        for name, field in (pair for group in groups for pair in group.model_fields.items()):
            if name in lines:
                continue
            default = None if field.is_required() else field.get_default(call_default_factory=True)
            keyword = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
            shown.setdefault(name, keyword)
            description = textwrap.fill(field.description or "", _HELP_WIDTH)
            lines += [name, textwrap.indent(description, "    ")]
        function.__signature__ = signature.replace(parameters=list(shown.values()))  # type: ignore[attr-defined]
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", *lines])
        return function

    return show


class FitKeywords(TypedDict, total=False):
    """The names of `FitOptions`."""

    target: Any
    time_col: Any
    id_col: Any
    exclude: Any
    experiment_col: Any
    inputs: Any
    controls: Any
    past_inputs: Any
    static_inputs: Any
    timezone: Any
    freq: Any
    resample: Any
    absent: Any
    missing_codes: Any
    season_length: Any
    holidays: Any
    hierarchy: Any
    shared: Any
    pretrained: Any
    dead_time: Any
    sample_every: Any
    integrating: Any
    preset: Any
    seed: Any
    floor: Any
    cap: Any
    generalisation: Any
    components: Any
    pruning: Any
    decay: Any
    combiner: Any
    input_noise: Any


class BacktestKeywords(FitKeywords, total=False):
    """The names of `BacktestOptions`, beside those of a fit."""

    level: Any
    n_windows: Any
    step_size: Any
    refit: Any


class ForecastKeywords(TypedDict, total=False):
    """The names of `ForecastOptions`."""

    level: Any
    quantiles: Any
    mean: Any
    sum_over: Any
    explain: Any
    paths: Any
    unique_id: Any


class ControlKeywords(TypedDict, total=False):
    """The names of `ControlOptions`."""

    unique_id: Any
    setpoint: Any
    weight: Any
    bounds: Any
    max_move: Any
    move_penalty: Any
    output_limits: Any
    limit_penalty: Any
    horizon: Any
    control_horizon: Any
    control_target: Any
    control_weight: Any
    offset_window: Any
    control_cost: Any
    control_levels: Any
    valid_range: Any
    fail_safe: Any
    fail_safe_after: Any
    level: Any
    state: Any
    warm_start: Any
    time_limit: Any
