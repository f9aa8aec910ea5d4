"""Telling a caller how far long work has come."""

from collections.abc import Callable

# Hears the fraction done, and may raise to end the work.
Progress = Callable[[float], None]


def share_of(progress: Progress | None, index: int, count: int) -> Progress | None:
    """Report the progress of part `index` of `count` as progress of the whole."""
    return progress and (lambda fraction: progress((index + fraction) / count))
