"""Deciding which role each column of a table has."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Literal

import numpy as np

from quorumcast.basics.notices import Notice
from quorumcast.basics.records import Roles
from quorumcast.data.numbers import MISSING, marks_that_fit, read_numbers
from quorumcast.data.options import ColumnOptions
from quorumcast.data.table import Spelling, Table, listing
from quorumcast.data.text import as_text, sample_of
from quorumcast.data.time.shapes import SAYS_DATE, is_clock, is_date, part_named
from quorumcast.data.times import CLOCK_PARTS, read_times
from quorumcast.errors import InvalidData, InvalidOption

Kind = Literal["number", "date", "clock", "text", "empty"]

TIME_NAMES = ("ds", "date", "datetime", "timestamp", "time", "year")
# These also name counters that start again, so they are times only if no value repeats.
STEP_NAMES = ("month", "quarter", "week", "day", "hour", "period", "t", "step", "index")
# A column counts the rows if this share of its gaps is within this share of the usual one.
_EVEN_SHARE, _STEP_TOLERANCE = 0.8, 0.15
_COLUMN_OPTIONS = (
    *("target", "time_col", "id_col", "experiment_col"),
    *("inputs", "controls", "past_inputs"),
)


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The columns that a model reads, with all that training found out about how to read them.

    time_cols: none, one, or the parts of one timestamp, such as year, month and day.
    id_col: `unique_id` if the id is joined from the columns `id_parts`.
    excluded: the ids that training left out, and that later tables leave out too.
    static_cols: the static inputs, of which `static_text` hold text and the others numbers.
    holidays_col: the static input that names each series' country.
    labels: those of each of `roles.inputs`, by code; empty as `roles.categories` is.
    zone: the zone in which times without an offset are read.
    flags: the inputs in which a blank means 0.
    tag_step: the step of the grid on which a historian's tags were put.
    row_pause: the usual time between rows, where several were summed or averaged into a step.
    absent_is_zero: whether the targets are zero in a step without a row.
    sums_inputs: whether `resample` summed the numeric inputs too, as it did up to format 2.
    spelling: how the training file was written.
    """

    roles: Roles
    time_cols: tuple[str, ...] = ()
    id_col: str | None = None
    experiment_col: str | None = None
    id_parts: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    static_cols: tuple[str, ...] = ()
    static_text: tuple[str, ...] = ()
    holidays_col: str | None = None
    labels: tuple[tuple[str, ...], ...] = ()
    zone: str | None = None
    flags: tuple[str, ...] = ()
    tag_step: str | None = None
    row_pause: float | None = None
    absent_is_zero: bool = False
    sums_inputs: bool = False
    missing_codes: bool = True
    spelling: Spelling = field(default_factory=Spelling)

    @property
    def id_cols(self) -> tuple[str, ...]:
        """The columns of the training table that name a series."""
        return self.id_parts or ((self.id_col,) if self.id_col else ())

    @cached_property
    def labels_by_input(self) -> dict[str, tuple[str, ...]]:
        """The labels of those inputs that have any."""
        return {name: own for name, own in zip(self.roles.inputs, self.labels, strict=False) if own}

    @cached_property
    def value_cols(self) -> tuple[str, ...]:
        """The columns of a record: the targets, then the drivers."""
        return self.roles.targets + self.roles.drivers


def kind_of(table: Table, name: str) -> Kind:
    """What most cells of a column are, judging by a sample."""
    kinds = Counter[Kind]()
    for cell, count in Counter(sample_of(table.columns[name])).items():
        kinds[_cell_kind(cell)] += count
    del kinds["empty"]
    return kinds.most_common(1)[0][0] if kinds else "empty"


def _cell_kind(cell: str) -> Kind:
    if cell.lower() in MISSING:
        return "empty"
    if marks_that_fit(cell):
        return "number"
    return "date" if is_date(cell) else "clock" if is_clock(cell) else "text"


def resolve_layout(table: Table, options: ColumnOptions, notices: list[Notice]) -> Layout:
    """Give each column its role: by option, by its usual name or, in a file, by its cells."""

    untimed = options.time_col == "none" and not table.find("none")

    def named(option: str) -> tuple[str, ...]:
        value = getattr(options, option) or table.roles.get(option, ())
        if option == "time_col":
            value = () if untimed else table.roles.get(option, value)
        names = (value,) if isinstance(value, str) else value
        return tuple(table.require(name, f"`{option}`") for name in names)

    given = {option: named(option) for option in _COLUMN_OPTIONS}
    taken = Counter(name for names in given.values() for name in names)
    if twice := [name for name, count in taken.items() if count > 1]:
        raise InvalidOption(f"column {twice[0]!r} is given more than one role")
    statics, holidays_col = _statics(table, options, given)
    taken.update(statics)
    for option, usual in (("target", "y"), ("time_col", "ds"), ("id_col", "unique_id")):
        found = None if given[option] or (untimed and usual == "ds") else table.find(usual)
        if found and (found not in taken or (option == "id_col" and found in statics)):
            given[option] = (found,)
    given["static_inputs"] = statics
    free = [name for name in table.columns if all(name not in names for names in given.values())]
    times = given["time_col"] or guess_times(table, [] if untimed else free, bool(given["target"]))
    targets = given["target"] or (_guess_target(table, [n for n in free if n not in times]),)
    if (times, targets) != (given["time_col"], given["target"]) or (
        free and not (times or untimed)
    ):
        order = f"over {listing(times)}" if times else "in row order, as no `time_col` was found"
        notices.append(Notice("columns_chosen", f"forecasting {listing(targets)} {order}"))
    drivers = {role: given[role] for role in ("inputs", "controls", "past_inputs")}
    ids = given["id_col"]
    return Layout(
        roles=Roles(targets=targets, categories=(), **drivers),
        time_cols=times,
        id_col="unique_id" if len(ids) > 1 else next(iter(ids), None),
        id_parts=ids if len(ids) > 1 else (),
        excluded=table.excluded,
        static_cols=statics,
        holidays_col=holidays_col,
        tag_step=str(table.source["step"]) if "step" in table.source else None,
        missing_codes=options.missing_codes,
        experiment_col=next(iter(given["experiment_col"]), None),
    )


def _statics(
    table: Table, options: ColumnOptions, given: Mapping[str, tuple[str, ...]]
) -> tuple[tuple[str, ...], str | None]:
    """The static inputs, and the one that `holidays` names, if it names a column."""
    others = {name for option, names in given.items() if option != "id_col" for name in names}
    named = [table.require(name, "`static_inputs`") for name in options.static_inputs]
    levels = getattr(options, "hierarchy", ())
    named += [table.require(name, "`hierarchy`") for level in levels for name in level]
    if twice := [name for name in named if name in others]:
        raise InvalidOption(f"column {twice[0]!r} is given more than one role")
    country = getattr(options, "holidays", None)
    column = table.find(country) if country else None
    # `holidays="DE"` is a country, even beside a column of numbers for Germany.
    if column and (column in others or kind_of(table, column) == "number"):
        column = None
    parts = given["id_col"] if len(given["id_col"]) > 1 else ()
    return tuple(dict.fromkeys([*parts, *named, *filter(None, [column])])), column


def guess_times(table: Table, free: list[str], has_target: bool) -> tuple[str, ...]:
    """The columns among `free` that hold the times, if any do."""
    by_name = {name.strip().casefold(): name for name in free}
    by_part = {part: name for name in reversed(free) if (part := part_named(name))}
    if not table.guess:
        return _date_parts(by_part)
    kinds = {name: kind_of(table, name) for name in free}
    if dates := [name for name in free if kinds[name] == "date"]:
        return _date_and_clock(
            table, dates, [n for n in free if kinds[n] == "clock"], by_name | by_part
        )
    if parts := _date_parts(by_part):
        return parts
    numbers = [name for name in free if kinds[name] == "number"]
    if not has_target and len(numbers) == 1 and len(free) == 1:
        return ()
    for word in (*TIME_NAMES, *STEP_NAMES):
        name = by_name.get(word) or (by_part.get(word) if word != "day" else None)
        if name and (word in TIME_NAMES or (name in numbers and _counts_rows(table, name))):
            return (name,)
    first = next(iter(table.columns))
    likely = (name for name in numbers if name == first or SAYS_DATE.search(name))
    counting = (name for name in likely if _counts_rows(table, name))
    return tuple(islice(counting, 1)) if has_target or len(numbers) > 1 else ()


def _date_parts(by_name: Mapping[str, str]) -> tuple[str, ...]:
    if {"year", "week"} <= by_name.keys() and not {"month", "day"} <= by_name.keys():
        return by_name["year"], by_name["week"]
    for within in (("month", "day"), ("doy",), ("quarter",), ("day",)):
        parts = ("year", *within, *CLOCK_PARTS)
        count = next((i for i, part in enumerate(parts) if part not in by_name), len(parts))
        if count >= 2:
            return tuple(by_name[part] for part in parts[:count])
    return ()


def _date_and_clock(
    table: Table, dates: list[str], clocks: list[str], by_name: Mapping[str, str]
) -> tuple[str, ...]:
    usual = [by_name[word] for word in TIME_NAMES if by_name.get(word) in dates]
    if len(dates) > 1 and not usual:
        raise InvalidData(f"the columns {listing(dates)} all hold dates; name one as `time_col`")
    date = (usual or dates)[0]
    has_clock = as_text(table.columns[date][:50]).str.contains(r"[1-9][0-9]?:|:[0-9]?[1-9]").any()
    hours = [by_name[part] for part in CLOCK_PARTS if part in by_name and "hour" in by_name]
    return (date,) if has_clock else (date, *(clocks[:1] or hours))


def _counts_rows(table: Table, name: str) -> bool:
    """Whether a column's values are distinct and nearly evenly spaced, as times are."""
    try:
        times, timeless = read_times(table, (name,), [])
    except InvalidData:
        return False
    gaps = np.diff(np.sort(times.values if timeless is None else times.values[~timeless]))
    if len(gaps) < 2:
        return False
    step = np.median(gaps)
    return bool(step > 0 and np.mean(np.abs(gaps - step) <= _STEP_TOLERANCE * step) >= _EVEN_SHARE)


def _holds_numbers(table: Table, name: str) -> bool:
    kind = kind_of(table, name)
    if kind == "empty":  # as far as the sample shows
        return bool(np.isfinite(read_numbers(table, name, [])).any())
    return kind == "number"


def _guess_target(table: Table, free: list[str]) -> str:
    numbers = [name for name in free if table.guess and _holds_numbers(table, name)]
    if len(numbers) > 1:
        # Row numbers and parts of the date are never what is meant.
        first = next(iter(table.columns))
        numbers = [
            name
            for name in numbers
            if name.strip().casefold() not in TIME_NAMES + STEP_NAMES
            and not part_named(name)
            and not (name == first and _counts_rows(table, name))
        ]
    if len(numbers) == 1:
        return numbers[0]
    if table.guess and len(free) == 1:
        return free[0]
    raise InvalidData(
        "it is unclear which column to forecast: name it as `target`; "
        f"the columns are {listing(table.columns)}"
    )
