"""How often the 80% intervals of sums cover what followed, and the error of totals.

    python benchmarks/sums.py sales.parquet --horizon 8 --windows 4 --series 100

The file has `unique_id`, `ds`, `y` and the columns named. A model with a `hierarchy` is trained
once, before the first window, and forecasts each window from the rows before it. Sums with a
missing value are not scored, but a total is if over 90% of its series have values: the others then
count as their own forecasts. Rows that are certain to be zero, as on a closed day, are left out.

The error is that of `mean`, as its root mean square over that of the outcomes. It is set beside
that of adding up the same series by hand.
"""

import argparse
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import quorumcast

KEY = ["unique_id", "ds"]
LEAD_TIME = 4  # steps
LEAST_SEEN = 0.9  # of a total's series


def window(
    models: list[quorumcast.Model], past: pd.DataFrame, later: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """The forecasts of steps, of lead times and of the total, each beside its outcome `y`."""
    model, alone = models
    future = later[[*KEY, *model.options.inputs]] if model.options.inputs else None
    given: dict[str, Any] = {"history": past, "future": future, "level": 80, "mean": True}
    steps, sums = (model.forecast(sum_over=n, **given).to_pandas() for n in (None, LEAD_TIME))
    total, steps = steps[steps.unique_id == "total"], steps.merge(later[[*KEY, "y"]])
    steps["first"] = (steps.step - 1) // LEAD_TIME * LEAD_TIME + 1
    outcomes = steps.groupby(["unique_id", "first"]).y.sum(min_count=LEAD_TIME)
    filled = steps.assign(y=steps.y.fillna(steps["mean"]), seen=steps.y.notna())
    totals = filled.groupby("ds").agg({"y": "sum", "seen": "mean"}).query(f"seen > {LEAST_SEEN}")
    own = alone.forecast(**given).to_pandas().merge(steps[KEY])  # without series that have ended
    totals["added"] = own.groupby("ds")["mean"].sum()
    return {
        "single steps": steps,
        f"sums of {LEAD_TIME} steps": sums.join(outcomes, on=["unique_id", "step"]),
        "sums of all series": total.join(totals, on="ds"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="Parquet or CSV")
    parser.add_argument("--horizon", type=int, required=True)
    parser.add_argument("--inputs", nargs="*", default=[])
    parser.add_argument("--static-inputs", nargs="*", default=[])
    parser.add_argument("--holidays")
    parser.add_argument("--windows", type=int, default=4)
    parser.add_argument("--series", type=int, help="only so many, drawn at random")
    parser.add_argument("--seed", type=int, default=0, help="of that draw")
    arguments = parser.parse_args()
    read: Any = pd.read_parquet if arguments.file.suffix == ".parquet" else pd.read_csv
    table, horizon = read(arguments.file), arguments.horizon
    table = table.assign(unique_id=table.unique_id.astype(str), ds=pd.to_datetime(table.ds))
    ids = np.random.default_rng(arguments.seed).permutation(sorted(set(table.unique_id)))
    table = table[table.unique_id.isin(ids[: arguments.series])].sort_values(KEY)
    ends = np.sort(table.ds.unique())[-1 - horizon * np.arange(arguments.windows, -1, -1)]
    options = {name: getattr(arguments, name) for name in ("inputs", "static_inputs", "holidays")}
    model = quorumcast.fit(table[table.ds <= ends[0]], horizon, hierarchy="total", **options)
    alone = replace(model, options=model.options.model_copy(update={"hierarchy": ()}))
    table = table[table.unique_id.isin(model.series)]
    windows = [
        window([model, alone], table[table.ds <= cut], table[(table.ds > cut) & (table.ds <= end)])
        for cut, end in pairwise(ends)
    ]
    for name in windows[0]:
        rows = pd.concat(each[name] for each in windows).dropna(subset="y")
        rows = rows[rows["mean"] != 0]
        covered = rows.y.between(rows["lo-80"], rows["hi-80"]).mean()
        print(f"{name}: the 80% interval covers {covered:.0%} of {len(rows):,}")
    errors = np.sqrt((rows[["mean", "added"]].sub(rows.y, axis=0) ** 2).sum() / (rows.y**2).sum())
    print(f"error of the total: {errors['mean']:.4f}; added up: {errors['added']:.4f}")


if __name__ == "__main__":
    main()
