"""Forecasting with committees of small neural networks.

Names are imported when first used, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from quorumcast.basics.notices import Notice as Notice
    from quorumcast.client import Client as Client
    from quorumcast.data.files.reading import read_table as read_table
    from quorumcast.errors import QuorumcastError as QuorumcastError
    from quorumcast.local import backtest as backtest
    from quorumcast.local import fit as fit
    from quorumcast.local import load as load
    from quorumcast.model import Model as Model
    from quorumcast.plotting import plot as plot
    from quorumcast.results import Anomalies as Anomalies
    from quorumcast.results import Backtest as Backtest
    from quorumcast.results import Forecast as Forecast
    from quorumcast.samples import sunspots as sunspots

_HOMES = {
    "Anomalies": "results",
    "Backtest": "results",
    "Client": "client",
    "Forecast": "results",
    "Model": "model",
    "Notice": "basics.notices",
    "QuorumcastError": "errors",
    "backtest": "local",
    "fit": "local",
    "load": "local",
    "plot": "plotting",
    "read_table": "data.files.reading",
    "sunspots": "samples",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'quorumcast' has no attribute {name!r}")
    return getattr(import_module(f"quorumcast.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
