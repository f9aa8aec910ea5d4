"""The series that a model holds, and choosing among them the ones that a request is about."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from quorumcast.basics.notices import Notice
from quorumcast.data.columns import Layout
from quorumcast.data.labels import Ids, Label, id_list
from quorumcast.data.later import read_history
from quorumcast.data.series import Series, key_of, look_up
from quorumcast.data.table import Data
from quorumcast.data.table_end import TableEnd, end_of
from quorumcast.errors import InvalidData, InvalidOption, QuorumcastError, UnknownSeries
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.forecasting.refusals import Refusal, report_refusals
from quorumcast.forecasting.shared import Shared
from quorumcast.forecasting.structure import Structure, may_be_total
from quorumcast.forecasting.subjects import Subject
from quorumcast.options import FitOptions
from quorumcast.options.header import Header

_NEW_SERIES = Notice("new_series", "the model has not seen this series; it was not stored")


@dataclass(frozen=True, repr=False)
class SeriesCollection:
    """A model's fitted series by key, with the options and the shared forecasters of them all.

    series: may load its values on demand, so only those in use are asked for
    change_notices: those of `notices` that the latest change added
    unserved: on a server, the series that have rows but no committee; `series.values()` omits them
    stored_end: on a server, where the series end, which it knows without loading them
    """

    options: FitOptions
    layout: Layout
    series: Mapping[str, FittedSeries]
    notices: tuple[Notice, ...] = ()
    shared: Shared | None = None
    change_notices: tuple[Notice, ...] = ()
    unserved: Callable[[], Iterable[Refusal]] = field(default=tuple, compare=False)
    stored_end: Callable[[], TableEnd] | None = field(default=None, compare=False)

    @property
    def header(self) -> Header:
        """The options and columns, with the notices of the fit."""
        of_the_fit = self.notices[: len(self.notices) - len(self.change_notices)]
        return Header(self.options, self.layout, of_the_fit)

    @cached_property
    def table_end(self) -> TableEnd:
        """Where the table of all stored series ends."""
        if self.stored_end:
            return self.stored_end()
        return TableEnd.of(end_of(each.series) for each in self.series.values())

    def totals_among(self, ids: Iterable[Label]) -> list[str]:
        """The keys of those `ids` that are named as the hierarchy's totals are."""
        return [key_of(each) for each in ids if may_be_total(each, self.header)]

    def subject(self, history: "Data | None" = None, unique_id: Label | None = None) -> Subject:
        """The one series that a simulation or a controller starts from."""
        notices, refused = list[Notice](), list[Refusal]()
        count, subjects = self.requested(
            history, None if unique_id is None else (unique_id,), notices, refused
        )
        if count > 1:
            raise InvalidOption(f"there are {count} series: name one as `unique_id`")
        found = list(subjects)
        report_refusals(refused, bool(found))
        return replace(found[0], notices=notices)

    def requested(
        self,
        history: "Data | None",
        ids: Sequence[Label] | None,
        notices: list[Notice],
        refused: list[Refusal],
    ) -> tuple[int, Iterator[Subject]]:
        """Count the series that are asked for, and give each with its stored or its given rows."""
        if history is None:
            if ids is not None:
                return len(set(map(key_of, ids))), self.subjects(ids)
            refused += self.unserved()
            return len(self.series), self.subjects()
        stored = RowsOf(self.series)
        given = read_history(history, self.layout, self.options, stored, ids, notices)
        return len(given), self._with_committees(given, stored.loaded, refused)

    def _with_committees(
        self, given: Sequence[Series], known: Mapping[str, FittedSeries], refused: list[Refusal]
    ) -> Iterator[Subject]:
        """With shared forecasters, a series that the model has never seen is fitted on the spot."""
        new = self._newcomers([each for each in given if self.shared and each.key not in known])
        for series in given:
            try:
                fitted = new.get(series.key) or look_up(known, series.id)
            except UnknownSeries as refusal:
                fitted = refusal
            if isinstance(fitted, QuorumcastError):
                refused.append((series.id, fitted))
            else:
                notices = [_NEW_SERIES] if series.key in new else []
                yield Subject(fitted, series, self.options, self.layout, notices)

    def _newcomers(self, series: Sequence[Series]) -> dict[str, FittedSeries | QuorumcastError]:
        if not series:
            return {}
        from quorumcast.fitting.batch import fit_newcomers

        fitted = fit_newcomers(series, self.header, self.shared)
        return {each.key: own for each, own in zip(series, fitted, strict=True)}

    def subjects(self, unique_id: Ids = None) -> Iterator[Subject]:
        """The stored series with these ids, or all, each ready to be forecast from."""
        return (
            Subject(each, each.series, self.options, self.layout, [])
            for each in self.select(unique_id)
        )

    def select(self, unique_id: Ids = None) -> Iterable[FittedSeries]:
        """The series or totals with these ids, or all series, each loaded when its turn comes."""
        if unique_id is None:
            return self.series.values()
        ids = id_list(unique_id)
        totals = self._totals(self.totals_among(ids))
        asked = {key_of(one): one for one in ids}
        return (totals.get(key) or look_up(self.series, one) for key, one in asked.items())

    def _totals(self, ids: Sequence[str]) -> dict[str, FittedSeries]:
        if not ids:
            return {}
        from quorumcast.hierarchy.totals import fit_totals, stored_totals

        totals = stored_totals([each.series for each in self.series.values()], self.header, ids)
        return {each.series.key: each for each in fit_totals(totals, self.header, self.shared)}

    def _total_ids(self) -> list[str]:
        """The ids of the totals that `hierarchy` adds, level by level."""
        if not self.options.hierarchy:
            return []
        return Structure.of([each.series for each in self.series.values()], self.header).ids

    def _one_by_one(self) -> Iterator[FittedSeries]:
        """The series that have a committee, with none loaded ahead of its turn."""
        for key in self.series:
            with suppress(InvalidData):
                yield self.series[key]


@dataclass(frozen=True)
class RowsOf(Mapping[str, Series]):
    """A view of a model's series without their committees. Each is `loaded` only once."""

    fitted: Mapping[str, FittedSeries]
    loaded: dict[str, FittedSeries] = field(default_factory=dict)

    def __getitem__(self, key: str) -> Series:
        if key not in self.loaded:
            self.loaded[key] = self.fitted[key]
        return self.loaded[key].series

    def __iter__(self) -> Iterator[str]:
        return iter(self.fitted)

    def __len__(self) -> int:
        return len(self.fitted)
