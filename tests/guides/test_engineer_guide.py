"""The engineer's guide: its code runs as written, and finds the heater of its equations."""

import shutil

import numpy as np
import pytest


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_guide_leads_to_a_controller_that_fails_safe_in_python_and_in_c(follow):
    walk = follow("engineer")

    walk.assert_prints_what_it_shows(rel=0.1, abs=0.05)
    walk.assert_draws_what_it_shows()
    readings, valves = np.loadtxt(walk.folder / "run.txt").T
    assert readings[-20:].mean() == pytest.approx(60, abs=0.1)
    assert valves[-20:].mean() == pytest.approx((60 - 20) / 0.6, abs=0.3)
    assert np.abs(np.diff(valves)).max() <= 5 + 1e-6
