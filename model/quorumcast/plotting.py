"""A fan chart of a forecast, or of a backtest's windows."""

from os import PathLike
from typing import TYPE_CHECKING, Any

from quorumcast.data.files.writing import to_frame
from quorumcast.data.table import Columns
from quorumcast.errors import InvalidOption
from quorumcast.results import Tabular

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PANELS = 6
_MIN_HISTORY_ROWS, _HISTORY_HORIZONS = 100, 5  # The history shown is at least so long.
_INK, _ACCENT = "#30343b", "#1f6fd0"


def plot(
    result: Tabular, history: Columns | None = None, path: str | PathLike[str] | None = None
) -> "Figure":
    """Draw a panel for each of the first six series or targets, and save it if given a path.

    `history` is what `model.history()` returns; its newest rows lead up to the forecast.
    """
    from matplotlib.figure import Figure

    ahead, past = to_frame(result.table), to_frame(history or {})
    keys = [key for key in ("unique_id", "target") if key in ahead]
    panels = list(ahead.groupby(keys, sort=False)) if keys else [((), ahead)]
    shown = panels[:MAX_PANELS]
    figure = Figure(figsize=(9, 1.6 + 2.2 * len(shown)), dpi=130, layout="constrained")
    for index, (key, rows) in enumerate(shown, start=1):
        axes = figure.add_subplot(len(shown), 1, index)
        _draw_panel(axes, rows, past, dict(zip(keys, key, strict=True)))
    figure.legend(*_legend(figure.axes[0]), loc="outside lower center", ncols=6, frameon=False)
    if len(panels) > len(shown):
        figure.suptitle(f"The first {len(shown)} of {len(panels)}", fontsize="medium")
    if path is not None:
        try:
            figure.savefig(path)
        except ValueError as error:
            raise InvalidOption(f"cannot save the plot: {error}") from None
    return figure


def _draw_panel(
    axes: "Axes", rows: "pd.DataFrame", past: "pd.DataFrame", key: dict[str, Any]
) -> None:
    names = [name for name in past.columns if name not in ("unique_id", "ds")]
    target = key.get("target", names[0] if names else "")
    if "unique_id" in key and "unique_id" in past:
        past = past[past["unique_id"] == key["unique_id"]]
    # Sums of several steps are not on the scale of the history.
    if target in past and ("ds" in past) == ("ds" in rows) and "steps" not in rows:
        past = past.tail(max(_MIN_HISTORY_ROWS, _HISTORY_HORIZONS * int(rows["step"].max())))
        times = past["ds"] if "ds" in past else range(1 - len(past), 1)
        axes.plot(times, past[target].astype(float), color=_INK, linewidth=1.1, label="observed")
    for _, window in rows.groupby("cutoff", sort=False) if "cutoff" in rows else [(None, rows)]:
        _draw_fan(axes, window)
    if "ds" in rows and rows["ds"].dtype.kind == "M":
        from matplotlib.dates import ConciseDateFormatter

        concise = ConciseDateFormatter(axes.xaxis.get_major_locator())  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_formatter(concise)
    title = [str(key["unique_id"])] if "unique_id" in key else []
    axes.set_title(": ".join(filter(None, [*title, target])), loc="left", parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.25)
    axes.margins(x=0.01)


def _draw_fan(axes: "Axes", rows: "pd.DataFrame") -> None:
    times, lone = rows["ds" if "ds" in rows else "step"], len(rows) == 1
    levels = sorted((name[3:] for name in rows.columns if name.startswith("lo-")), key=float)
    for rank, level in enumerate(reversed(levels), start=1):
        bounds = (times, rows[f"lo-{level}"], rows[f"hi-{level}"])
        style: dict[str, Any] = {"alpha": 0.3 * rank / len(levels), "label": f"{level}% interval"}
        if lone:
            axes.vlines(*bounds, color=_ACCENT, linewidth=6, **style)
        else:
            axes.fill_between(*bounds, color=_ACCENT, linewidth=0, **style)
    marker = "o" if lone else None
    axes.plot(times, rows["yhat"], color=_ACCENT, linewidth=1.8, marker=marker, label="forecast")
    if "y" in rows:
        axes.plot(times, rows["y"].astype(float), ".-", color=_INK, linewidth=1.1, label="observed")


def _legend(axes: "Axes") -> tuple[list[Any], list[str]]:
    handles, labels = axes.get_legend_handles_labels()
    distinct = dict(zip(labels, handles, strict=True))
    return list(distinct.values()), list(distinct)
