import inspect
import pydoc
from typing import get_args

import pytest

import quorumcast


@pytest.mark.parametrize(
    ("function", "keyword", "default", "words"),
    [
        (quorumcast.fit, "preset", "default", "How much work goes into the committee"),
        (quorumcast.backtest, "n_windows", 3, "The number of cutoffs"),
        (quorumcast.Model.forecast, "level", (80, 95), "coverage, in percent"),
        (quorumcast.Model.control, "setpoint", {}, "setpoint\n"),
    ],
)
def test_help_shows_each_keyword_with_its_default_and_meaning(function, keyword, default, words):
    parameters = inspect.signature(function).parameters
    assert parameters[keyword].default == default and "options" not in parameters
    assert words in pydoc.render_doc(function)
    (listed,) = get_args(function.__annotations__["options"])
    shown = parameters.keys() - function.__annotations__.keys() - {"self"}
    assert listed.__optional_keys__ == shown, "an editor must see the keywords that help shows"
