"""Reconciled forecasts, beside adding up the series and forecasting each total alone.

    python benchmarks/hierarchy.py sales.parquet --horizon 28 --hierarchy total region region/kind

The file has `unique_id`, `ds`, `y` and the columns named. Each window trains on the rows before it.
The error is that of `mean`: at each level, the root mean square over that of the outcomes. Totals
are scored where over 90% of their series have values; the others count as their own forecasts.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import quorumcast

KEY = ["unique_id", "ds"]
PATHS = 200


def names_at(level: list[str], table: pd.DataFrame) -> "pd.Series[str]":
    names = pd.Series("" if level else "total", table.index)
    for place, column in enumerate(level):
        names += "/" * bool(place) + f"{column}=" + table[column].astype(str)
    return names


def forecast(table: pd.DataFrame, cutoff: Any, horizon: int, **options: Any) -> pd.DataFrame:
    """The mean, the 80% interval and that of the paths, by series and time."""
    model = quorumcast.fit(table[table.ds <= cutoff], horizon, **options)
    future = table[table.ds > cutoff][KEY + options["inputs"]] if options["inputs"] else None
    result = model.forecast(future=future, mean=True, level=80, paths=PATHS)
    frame = result.to_pandas()
    frame["path_lo"], frame["path_hi"] = np.quantile(np.array(result.paths), [0.1, 0.9], axis=0)
    return frame.assign(unique_id=frame.unique_id.astype(str)).set_index(KEY)


def totals_of(table: pd.DataFrame, levels: list[list[str]], inputs: list[str]) -> pd.DataFrame:
    """As a planner would make them: gaps are bridged, and numeric inputs averaged."""
    bridged = table.groupby("unique_id").y.transform(lambda y: y.interpolate(limit_area="inside"))
    ways = {"y": "sum"} | {n: "mean" if table[n].dtype.kind in "fiub" else "first" for n in inputs}
    named = (table.assign(y=bridged, unique_id=names_at(level, table)) for level in levels)
    return pd.concat(each.groupby(KEY, as_index=False).agg(ways) for each in named)


def window(table: pd.DataFrame, cutoff: Any, arguments: argparse.Namespace) -> pd.DataFrame:
    """A row for each level, series or total, and time."""
    levels = [[] if text == "total" else text.split("/") for text in arguments.hierarchy]
    statics = list(dict.fromkeys(name for level in levels for name in level))
    options = {
        name: getattr(arguments, name) for name in ("horizon", "inputs", "holidays", "preset")
    }
    reconciled = forecast(table, cutoff, hierarchy=levels, **options)
    own = forecast(table, cutoff, static_inputs=statics, **options)["mean"]
    alone = forecast(totals_of(table, levels, arguments.inputs), cutoff, **options)["mean"]
    rows = table.join(own.rename("added"), on=KEY, how="inner")
    parts = [rows.assign(level="series", alone=rows.added).join(reconciled, on=KEY)]
    for name, level in zip(arguments.hierarchy, levels, strict=True):
        filled = rows.assign(unique_id=names_at(level, rows), seen=rows.y.notna())
        filled["y"] = filled.y.fillna(filled.added)
        sums = filled.groupby(KEY).agg({"y": "sum", "added": "sum", "seen": "mean"})
        parts.append(sums[sums.seen > 0.9].assign(level=name, alone=alone).join(reconciled))
    return pd.concat(parts, ignore_index=True).dropna(subset=["y", "mean"])


def scores(rows: pd.DataFrame) -> "pd.Series[float]":
    size = (rows.y**2).mean()
    columns = {"reconciled": "mean", "added up": "added", "each alone": "alone"}
    found = {name: np.sqrt(((rows[c] - rows.y) ** 2).mean() / size) for name, c in columns.items()}
    found["in 80%"] = rows.y.between(rows["lo-80"], rows["hi-80"]).mean()
    return pd.Series(found | {"in paths' 80%": rows.y.between(rows.path_lo, rows.path_hi).mean()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="Parquet or CSV")
    parser.add_argument("--horizon", type=int, required=True)
    parser.add_argument("--hierarchy", nargs="+", default=["total"])
    parser.add_argument("--inputs", nargs="*", default=[])
    parser.add_argument("--holidays")
    parser.add_argument("--preset", default="default")
    parser.add_argument("--windows", type=int, default=4)
    parser.add_argument("--series", type=int, help="only so many, drawn at random")
    arguments = parser.parse_args()
    read: Any = pd.read_parquet if arguments.file.suffix == ".parquet" else pd.read_csv
    table = read(arguments.file)
    table = table.assign(unique_id=table.unique_id.astype(str), ds=pd.to_datetime(table.ds))
    ids = np.random.default_rng(0).permutation(sorted(set(table.unique_id)))[: arguments.series]
    table = table[table.unique_id.isin(ids)].sort_values(KEY, ignore_index=True)
    times = np.sort(table.ds.unique())
    cutoffs = times[-1 - arguments.horizon * np.arange(arguments.windows, 0, -1)]
    rows = pd.concat(window(table, cutoff, arguments) for cutoff in cutoffs)
    by_level = rows.groupby("level", sort=False).apply(scores)
    by_level.loc["all levels"] = by_level.mean()
    print(by_level.round(4).to_string())


if __name__ == "__main__":
    main()
