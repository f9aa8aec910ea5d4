"""What a time looks like, told from one cell and without reading it."""

import re

from quorumcast.data.time.month_names import MONTHS, WORD, in_english

CLOCK = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?(?:\s?[AaPp]\.?\s?[Mm]\.?)?"
# Programs put no-break and narrow spaces into times, and invisible marks of the writing direction.
ODD_SPACES, DIRECTION_MARKS = "[\u00a0\u2009\u202f]", "[\u200e\u200f]"
# The end of a range, which stands for its start: "00:00 - 00:15", "2024-01-01/2024-01-07".
RANGE_END = r"^(.*[0-9]{2}.*?)(?:\s+(?:-|–|to|bis)\s+.*[0-9].*|/[0-9]{4}-[0-9]{2}-[0-9]{2})$"
CLOCK_RANGE_END = r"^([0-9]{1,2}:[0-9]{2})\s?[-–]\s?[0-9]{1,2}:[0-9]{2}$"
# ISO 8601 without separators, 20240131T0930, for which some agencies write 20240131:0930.
PACKED_STAMP = r"^([0-9]{4})([0-9]{2})([0-9]{2})[Tt:]([0-9]{2})([0-9]{2})"
SAYS_DATE = re.compile("dat[eu]|timestamp|fecha", re.IGNORECASE)  # in a column's name

_MONTH = f"(?:{'|'.join(MONTHS)})"
_DATE = re.compile(
    r"\d{1,4}[-/.年] ?\d{1,2}[-/.月] ?\d{1,4}日?|\d{4}[-/m]\d{1,2}|\d{1,2}[-/]\d{4}"
    r"|\d{4}年\d{1,2}月|\d{4}[-/ ]?[qw] ?\d\d?|[qw] ?\d\d?[-/. ]\d{4}|q\d[-' ]*(?:\d\d){1,2}"
    rf"|(?:\d{{1,4}}[-/. ]*)?{_MONTH}[-/.,' ]*\d[-/,\d ]*|\d{{4}}[-/. ]*{_MONTH}\.?"
)
_TIME_OF_DAY = re.compile(r",?[t\s]+\d\d?:\d\d.*")
_HAS_YEAR = re.compile(r"\b\d{4}\b|[-/.' ]\d\d$")
_is_clock = re.compile(CLOCK).fullmatch


def is_date(cell: str) -> bool:
    """Whether a cell has the shape of a date."""
    text = re.sub(DIRECTION_MARKS, "", cell.strip().lower()[:80])
    day = _TIME_OF_DAY.sub("", re.sub(RANGE_END, r"\1", text))
    if (words := WORD.findall(day)) and _HAS_YEAR.search(day):
        names = in_english(words)
        day = WORD.sub(lambda word: names.get(word[0], "?"), day).strip(" ,.")
    return bool(_DATE.fullmatch(day) or re.match(PACKED_STAMP, text))


def is_clock(cell: str) -> bool:
    """Whether a cell has the shape of a time of day."""
    return bool(_is_clock(re.sub(CLOCK_RANGE_END, r"\1", cell.strip())))


_PARTS = {
    "year": "year yr yyyy jahr année annee año ano anno jaar",
    "quarter": "quarter qtr quartal trimestre",
    "month": "month mn mo mon mm monat mois mes mese maand",
    "week": "week wk kw woche kalenderwoche semaine semana",
    "day": "day dd dy tag jour día dia giorno dag",
    "doy": "doy dayofyear yday jday julianday",
    "hour": "hour hr hh stunde heure hora",
    "minute": "minute",
    "second": "second",
}
_PART_NAMED = {name: part for part, names in _PARTS.items() for name in names.split()}


def part_named(name: str) -> str | None:
    """The part of a date that a column's name stands for, such as `month` for "Mn"."""
    return _PART_NAMED.get(re.sub(r"[\W_]", "", name.casefold()))
