"""The scores of a backtest or of live accuracy, for a person to read."""

from typing import Any

from quorumcast_service.cli.terminal import show_table

WORST_SERIES = 5


def show_scores(metrics: dict[str, float | None], by_series: dict[str, list[Any]]) -> None:
    """On standard error: the pooled scores beside naive, then the worst of several series."""
    names = [name for name in metrics if not name.startswith("naive_")]
    pooled: dict[str, list[Any]] = {
        "": names,
        "committee": [metrics[name] for name in names],
        "seasonal naive": [metrics[f"naive_{name}"] for name in names],
    }
    show_table(pooled, stderr=True)
    if len(by_series["unique_id"]) > 1:
        worst = {name: by_series[name] for name in ("mase", "naive_mase", "wape", "bias")}
        worst = {"worst series": by_series["unique_id"]} | worst
        show_table({name: cells[:WORST_SERIES] for name, cells in worst.items()}, stderr=True)
