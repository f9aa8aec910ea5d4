"""Where a request that runs the pretrained model is answered: never in the API's own process."""

from quorumcast.forecasting.pretrained import pretrained_of
from quorumcast_service.backend import Backend, OpenModel
from quorumcast_service.helpers.weights import Weight

_MEDIUM_FORECASTS = 10  # So many take the pretrained model about a second.


def hand_over_if_pretrained(backend: Backend, opened: OpenModel, forecasts: int) -> None:
    """Leave about so many forecasts to a helper, which loads the weights once and keeps them."""
    if pretrained_of(opened.version.shared):
        backend.require(Weight.of(forecasts, -1, _MEDIUM_FORECASTS))
