"""From a planner's wide file to explained forecasts that add up. The data is made up.

python examples/retail.py
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import quorumcast

MONTHS = pd.period_range("2020-01", "2024-12", freq="M")
SHOPS = {"north": ["Kiel", "Bremen", "Rostock"], "south": ["Ulm", "Passau", "Freiburg"]}


def write_sales(path: Path) -> None:
    """A row for each shop and product, and a column for each month. Ice sells in summer."""
    rng, months = np.random.default_rng(0), np.arange(len(MONTHS))
    summer, rows = -np.cos(2 * np.pi * months / 12), []
    for region, shops in SHOPS.items():
        for shop in shops:
            for product, swing in {"ice": 0.4, "tea": -0.2}.items():
                usual = rng.uniform(100, 400) * (1 + 0.003 * months) * (1 + swing * summer)
                sold = rng.poisson(usual * np.where(campaigns(MONTHS), 1.25, 1))
                rows.append([region, shop, product, *sold])
    columns = ["region", "shop", "product", *MONTHS.strftime("%b %Y")]
    pd.DataFrame(rows, columns=columns).to_csv(path, index=False)


def campaigns(months: pd.PeriodIndex) -> list[int]:
    """Every fifth month, all shops advertise. That lifts sales by a quarter."""
    return [int(month.ordinal % 5 == 2) for month in months]


with tempfile.TemporaryDirectory() as folder:
    write_sales(file := Path(folder) / "sales.csv")
    # The wide file is read as it is. A first model shows it as a row for each series and month.
    columns = {"id_col": ["shop", "product"], "static_inputs": ["region"]}
    first = quorumcast.fit(quorumcast.read_table(file), 3, preset="fast", **columns)

sales = pd.DataFrame(first.history()).drop(columns="unique_id")
sales["campaign"] = campaigns(pd.PeriodIndex(sales.ds, freq="M"))
levels = [[], ["region"], ["product"]]
model = quorumcast.fit(sales, 3, inputs="campaign", hierarchy=levels, preset="fast", **columns)

plan = {"ds": ["2025-01-01", "2025-02-01", "2025-03-01"], "campaign": [0, 1, 0]}
forecast = model.forecast(future=plan, explain=True, level=80).to_pandas()
february = forecast[forecast.step == 2].set_index("unique_id").drop(columns=["ds", "step"])

print("February, with a campaign:", february.head(7).round().to_string(), sep="\n")
regions = february.loc[["region=north", "region=south"], "mean"].sum()
print(f"The regions add up to {regions:.0f}, and the total is {february['mean']['total']:.0f}.")
quarter = model.forecast(future=plan, sum_over="Q", quantiles=0.95, unique_id="total").table
print(f"A stock of {quarter['q-0.95'][0]:.0f} meets the quarter's demand 19 times in 20.")
print("What the input is worth in one series:", model.describe("Kiel/ice")["series"][0]["inputs"])
