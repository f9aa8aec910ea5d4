"""Numbers that are written with a unit or a flag: `505 kg`, `CHF 12`, `81547 b`, `51.3*`."""

import re
from collections.abc import Iterable

_LETTER = r"(?:m[23]|[^0-9\s])"
_LABELLED = re.compile(
    r"(?P<before>(?:[A-Z]{3}|US|R|Rs\.?|Fr\.?|kr\.?)\s?)?"
    r"(?P<number>[-+]?[.,]?[0-9](?:[0-9.,'’\s]*[0-9])?)"
    rf"(?P<after>\s?(?![-+.,]){_LETTER}{{1,10}})?"
)
# Agencies mark breaks, estimates and provisional values with these signs and letters.
_is_flag = re.compile(r"\s?(?:[*#†‡?]+|(?!pc)[(\[]?[bcdefinprsuzEPR]{1,3}[)\]]?)| m").fullmatch
# Without these the number would be another: thousands and millions, and an O that is a zero.
_changes_the_number = re.compile(
    r"(?i:[kmbo]|o+|\s?(?:mn|mio|mill?\w*|bn|bill\w*|mrd|tsd|thous\w*|lakhs?|cr|crores?)\.?)|\s[kMB]"
).fullmatch


def unit_of(cell: str) -> str | None:
    """The unit that stands apart from a cell's number, as in `505 kg`, if there is one."""
    match = _LABELLED.fullmatch(cell)
    after = match["after"] if match else None
    return after.strip() if after and not after[0].isalpha() else None


def bare_numbers(cells: Iterable[str]) -> dict[str, str]:
    """The number in each of `cells` whose unit or flag can safely be left off.

    Numbers in several units cannot be compared, so none of those is returned.
    """
    flagged: dict[str, str] = {}
    by_unit: dict[str, dict[str, str]] = {}
    for match in filter(None, map(_LABELLED.fullmatch, cells)):
        label = (match["before"] or "") + (match["after"] or "")
        if not label or _changes_the_number(label):
            continue
        unit = re.sub(r"(?<=..)e?s?\.?$", "", label.strip().casefold())  # A box is one of "boxes".
        (flagged if _is_flag(label) else by_unit.setdefault(unit, {}))[match[0]] = match["number"]
    if len(by_unit) != 1:
        return flagged
    # Beside minutes, an "s" is a second unit and no flag.
    signs = {cell: number for cell, number in flagged.items() if not cell[-1].isalpha()}
    return signs | by_unit.popitem()[1]
