"""The shared networks of format 2, which were the only forecaster beside the local ensembles."""

import numpy as np

from quorumcast.basics.stored import Tree
from quorumcast.data.time.almanac import years_around
from quorumcast.data.time.frequency import DAY
from quorumcast.data.time.public_holidays import key_of, languages, named
from quorumcast.errors import InvalidOption

_KEY_BITS = 40  # The low bits of an effect's key named the holiday, and the high ones its column.
_MIDDLE_LEVEL, _TAIL_LEVEL = 2, 1  # the places of the 10% and 2.5% quantiles among the widths
_YEARS_LEARNED = 12  # Holidays were learned from at most so many years.


def model(old: Tree) -> Tree:
    """Convert the first frame of a model file."""
    return old | {"shared": old["shared"] and shared(old["shared"])}


def shared(old: Tree) -> Tree:
    """Convert the shared networks. Their own widths now stretch the blend by their share."""
    networks, share = old["networks"], old["share"]
    shares = np.array([share, *(own for _, own in old["shares"])], np.float64)
    widths = 1 + share * (networks["widths"][[_MIDDLE_LEVEL, _TAIL_LEVEL]] - 1)
    encoding = networks["encoding"] | {"leads": []}
    holidays = _holidays(old["traits"]["country"], old["seen_until"], encoding["effects"]["keys"])
    names = ("local_ensemble", "shared_networks", "committee")
    return old | {
        "forecasters": [networks | {"tag": "shared_networks", "encoding": encoding}],
        "descriptors": old["traits"] | {"holidays": holidays, "leads": []},
        **_cycles(encoding["geometry"]),
        "peer_seasons": None,
        "weights": np.stack([1 - shares, shares], axis=1),
        "weighted_series": [key for key, _ in old["shares"]],
        "persistence_ratio": 1.0,
        "widths": widths * (1 - 4 * old["synergy"] * share * (1 - share)),
        "losses": dict(zip(names, old["losses"], strict=True)),
    }


def plan(old: Tree) -> Tree:
    """Convert the sample of an unfinished job."""
    descriptors = old["traits"] | {"holidays": [], "leads": []}
    return old | {"descriptors": descriptors, **_cycles(old["encoding"]["geometry"])}


def trained(old: Tree) -> Tree:
    """Drop a network of an unfinished job: it was stored without the encoding that it reads."""
    return {"both": None}


def _cycles(geometry: Tree) -> Tree:
    """The horizon or the season stood in where there was no long cycle."""
    long = geometry["period"] != max(geometry["season"], geometry["horizon"])
    return {"season": geometry["season"], "period": geometry["period"] if long else None}


def _holidays(country: str | None, seen_until: float | None, effect_keys: Tree) -> list[Tree]:
    """Effects were keyed on names, in whichever language the package then had.

    Their dates were not stored, so each year is listed in the language that has the most effects.
    """
    if country is None or seen_until is None:
        return []
    last = years_around(np.array([int(seen_until // DAY)]), 0).start
    years, learned = range(last - _YEARS_LEARNED, last), {*(np.asarray(effect_keys) % 2**_KEY_BITS)}
    try:
        listings = [
            [(day, key_of(name)) for year in years for day, name in named(country, year, language)]
            for language in ("en_US", *languages(country))
        ]
    except InvalidOption:  # The installed package has dropped this country.
        return []
    listed = max(listings, key=lambda own: len({key for _, key in own} & learned))
    days, keys = np.array(listed, np.int64).reshape(-1, 2).T
    return [{"code": country, "years": [years.start, years.stop], "days": days, "keys": keys}]
