"""The names of months and weekdays, in the languages that tables are commonly written in."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from functools import cache

WORD = re.compile(r"[^\W\d_年月日]{2,}")
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_LANGUAGES = "de de_AT fr es it pt nl sv da nb fi pl cs sk hu ro tr el ru uk id"
# Words that join the parts of a date, or stand for a week or a quarter.
_OTHER_WORDS = {
    **dict.fromkeys(("st", "nd", "rd", "th", "of", "de", "del", "er"), ""),
    **dict.fromkeys(("wk", "week", "kw", "cw"), "w"),
    **dict.fromkeys(("qtr", "quarter"), "q"),
}


def in_english(words: Collection[str]) -> Mapping[str, str]:
    """Lower-case words as `jan` to `dec`, or nothing for a weekday, in the likeliest language."""
    if all(word in _english() for word in words):
        return _english()
    return max([_english(), *_languages()], key=lambda names: sum(w in names for w in words))


def month_number(cell: str) -> int | None:
    """1 to 12, if a cell is the name of a month."""
    word = cell.lower().strip(" .")
    name = in_english([word]).get(word) if WORD.fullmatch(word) else None
    return MONTHS.index(name) + 1 if name in MONTHS else None


@cache
def _english() -> dict[str, str]:
    months = "january february march april may june july august september october november december"
    days = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
    return _names(zip(months.split(), MONTHS, strict=True), days)


@cache
def _languages() -> list[dict[str, str]]:
    from babel import Locale

    tables = []
    for locale in map(Locale.parse, _LANGUAGES.split()):
        forms = [
            (use, size) for use in ("format", "stand-alone") for size in ("wide", "abbreviated")
        ]
        months = [(n, MONTHS[i - 1]) for u, s in forms for i, n in locale.months[u][s].items()]
        days = [name for use, size in forms for name in locale.days[use][size].values()]
        # German Windows has an abbreviation of its own.
        tables.append(_names([*months, ("mrz", "mar")], days))
    return tables


def _names(months: Iterable[tuple[str, str]], days: Iterable[str]) -> dict[str, str]:
    """Each name with and without accents, and cut to three letters or more if that stays clear."""
    meanings: dict[str, set[str]] = {}
    for name, month in months:
        for spelling in _spellings(name):
            meanings.setdefault(spelling, set()).add(month)
    names = dict.fromkeys((spelling for day in days for spelling in _spellings(day)), "")
    return _OTHER_WORDS | names | {name: min(m) for name, m in meanings.items() if len(m) == 1}


def _spellings(name: str) -> set[str]:
    name = name.lower().strip(".")
    bare = "".join(c for c in unicodedata.normalize("NFD", name) if not unicodedata.combining(c))
    return {each[:size] for each in (name, bare) for size in (3, 4, len(each))}
