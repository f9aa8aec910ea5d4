"""Telling a caller how far long work has come."""

from collections.abc import Callable
from dataclasses import dataclass

# A callback that is given the fraction done, and may raise to end the work.
Progress = Callable[[float], None]


def share_of(progress: Progress | None, index: int, count: int) -> Progress | None:
    """Report the progress of part `index` of `count` as progress of the whole."""
    return progress and (lambda fraction: progress((index + fraction) / count))


@dataclass
class Meter:
    """A reporter of progress for work that is done in stages. It never goes back."""

    progress: Progress | None = None
    done: float = 0.0

    def advance(self, done: float) -> None:
        """Report that this fraction is done."""
        self.done = max(self.done, float(done))
        self.tick()

    def tick(self) -> None:
        """Give the caller a chance to end the work."""
        if self.progress is not None:
            self.progress(self.done)
