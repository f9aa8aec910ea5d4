"""Numbers for people to read."""

import math
from typing import Any

import numpy as np


def plain(value: Any) -> Any:
    """Figures as JSON: five significant digits, and null for what is not finite."""
    if isinstance(value, float):
        return float(f"{value:.5g}") if math.isfinite(value) else None
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return value
