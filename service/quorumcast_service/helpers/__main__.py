"""A nursery that replaces one which died. Its standard input is a socket to the API."""

import socket
from functools import partial

if __name__ == "__main__":
    from quorumcast_service.helpers.helper import help_api
    from quorumcast_service.helpers.nursery import take_orders
    from quorumcast_service.server import warm_app
    from quorumcast_service.settings import ApiSettings
    from quorumcast_worker.logs import configure_logging

    orders = socket.socket(fileno=0)
    with orders.makefile("rb") as lines:  # No order comes before this process says it is ready.
        settings = ApiSettings.model_validate_json(lines.readline())
    configure_logging(settings.log_level)
    take_orders(orders, partial(help_api, warm_app(), settings))
