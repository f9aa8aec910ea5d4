"""Column names that are periods: months, weeks, years, or steps such as W1 and W2."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from quorumcast.data.time.month_names import month_number
from quorumcast.data.time.shapes import is_clock, is_date, part_named

# Fewer dates among the names are more likely columns such as a start and an end.
FEWEST_PERIODS = 4
_FEWEST_MONTHS = 6  # Names of months without years need more, as many are also other words.
_YEAR = r"(?:1[6-9]|2[01])[0-9]{2}"
_NUMBERED = {
    "year": rf"(\D*?)({_YEAR})(?:\.0| \[YR[0-9]{{4}}\])?",
    "packed": rf"(\D*?)({_YEAR}(?:[._ ]?[0-5][0-9]|[01][0-9][0-3][0-9])|[0-5][0-9]\.{_YEAR})",
    "serial": r"()([3-6][0-9]{4})",
    "step": r"([^\W\d]*)[ .-]?([0-9]{1,4})",
}
_SENSOR_LETTERS = ("t", "p")  # Temperatures and pressures come in any number.
MANY_PERIODS = 12  # Few machines have as many signals under any other letter.
# Numbers are times if this share of them count on by a step that is usual for their kind.
_MIN_USUAL_SHARE = 0.75
_USUAL_STEPS = {"year": (1, 5, 10), "serial": (1, 7, 28, 29, 30, 31), "packed": (1, 3, 7, 100)}
_STEP_WORDS = ("", "w", "m", "d", "t", "p", "q", "y", "cw", "per", "period", "step")


@dataclass(frozen=True)
class PeriodColumns:
    """The columns that are periods of one kind, and the part of each name that is the time.

    word: what stands before the time in each name, in lower case: "w" for W1 and W2.
    """

    kind: str
    word: str
    columns: tuple[int, ...]
    times: tuple[str, ...]

    @property
    def dated(self) -> bool:
        """Whether the names can be nothing but times."""
        return self.kind in ("date", "quarter", "packed")

    @property
    def may_be_sensors(self) -> bool:
        """Whether the names could as well number signals, as T1 to T6 or M1 to M4 do."""
        if self.kind != "step" or len(self.word) > 1:
            return False
        return self.word in _SENSOR_LETTERS or len(self.columns) < MANY_PERIODS


def find_periods(names: Sequence[str], fewest: int = FEWEST_PERIODS) -> PeriodColumns | None:
    """Find the commonest kind of period among `names`. Yearly totals may stand between."""
    if len(names) < fewest:
        return None
    groups: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for column, name in enumerate(names):
        if found := _period(name.strip()):
            groups[found[:2]][column] = found[2]
    for (kind, word), times in sorted(groups.items(), key=lambda group: -len(group[1])):
        if len(times) >= fewest and _follow_on(kind, list(times.values())):
            return PeriodColumns(kind, word, tuple(times), tuple(times.values()))
    # Telling names of months needs the tables of all languages, so it comes last.
    return _month_names(names) if len(names) > _FEWEST_MONTHS else None


def _period(name: str) -> tuple[str, str, str] | None:
    """A name's kind, the word before its time, and its time."""
    if is_date(name):
        return "quarter" if re.search(r"(?i)(\b|\d)q", name) else "date", "", name
    if is_clock(name):
        return "clock", "", name
    prefixed = re.fullmatch(r"([^\W\d_]+)[ _](.*[0-9].*)", name)
    if prefixed and is_date(prefixed[2]):
        return "date", prefixed[1], prefixed[2]
    for kind, pattern in _NUMBERED.items():
        if match := re.fullmatch(pattern, name):
            word = match[1].lower().strip("_")
            if kind != "step" or word in _STEP_WORDS or part_named(word):
                return kind, word, re.sub("[_ ]", ".", match[2])
    return None


def _follow_on(kind: str, times: list[str]) -> bool:
    """Whether numbers count on as times do, and are not a row of values."""
    if kind in ("date", "quarter", "clock"):
        return 2 * len(set(times)) > len(times)
    if kind == "packed":
        times = [re.sub(r"^(..)\.(....)$", r"\2\1", time).replace(".", "") for time in times]
    signed = [int(later) - int(earlier) for earlier, later in pairwise(times)]
    newest_first = 2 * sum(step < 0 for step in signed) > len(signed)
    steps = [-step if newest_first else step for step in signed]
    usual = _USUAL_STEPS.get(kind, (1,))
    return sum(step in usual for step in steps) >= _MIN_USUAL_SHARE * len(steps)


def _month_names(names: Sequence[str]) -> PeriodColumns | None:
    months = {column: n for column, name in enumerate(names) if (n := month_number(name))}
    steps = {(later - earlier) % 12 for earlier, later in pairwise(months.values())}
    if len(months) < _FEWEST_MONTHS or steps not in ({1}, {11}):
        return None
    return PeriodColumns("month", "", tuple(months), tuple(map(str, months.values())))


def counted_on(names: Sequence[str], periods: PeriodColumns) -> list[str]:
    """Months or weeks that come round again with no year, as steps from 1."""
    if periods.kind not in ("month", "step") or len(set(periods.times)) == len(periods.times):
        return list(names)
    steps = {column: f"step {step}" for step, column in enumerate(periods.columns, start=1)}
    return [steps.get(column, name) for column, name in enumerate(names)]


def with_years(names: Sequence[str], above: Sequence[str]) -> list[str]:
    """Months, quarters or weeks, each with the year that stands over it or over one before it."""
    joined, year = [], ""
    for name, over in zip(names, [*above, *[""] * len(names)], strict=False):
        if over:
            year = over if re.fullmatch(_YEAR, over) else ""
        joined.append(f"{name} {year}" if year and name else name or over)
    return joined
