"""Numbers for people to read."""

import math
from typing import Any

import numpy as np

LEVEL_DIGITS = 8  # A plant's values get so many digits, as they may hardly move from a high level.


def plain(value: Any, digits: int = 5) -> Any:
    """Turn figures into JSON, with so many significant digits. What is not finite is null."""
    if isinstance(value, float):
        return float(f"{value:.{digits}g}") if math.isfinite(value) else None
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist(), digits)
    if isinstance(value, dict):
        return {key: plain(item, digits) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, digits) for item in value]
    return value
