"""Telling returns among sales from a quantity that can really be negative."""

import numpy as np

from quorumcast.basics.arrays import Bools, Floats

# Among sales there may be as many returns as zeros, one more, and this share of the rows.
STRAY_RETURNS = 0.02
LARGEST_RETURNED = 0.25  # Sales return less than this share of their sum, one large return aside.


def without_returns(target: Floats, seen: Bools) -> Floats:
    """The target (n_series, n_rows), with zeros in place of the negative values of sales.

    Sales pile up at exactly zero and dip below it for single rows. A temperature or a price of
    power passes through zero and stays below it for a while, and is left as it is.
    """
    if target.min() >= 0:
        return target
    negative, zeros = (target < 0) & seen, ((target == 0) & seen).sum(axis=1)
    in_a_row = (negative[:, 1:] & negative[:, :-1]).sum(axis=1)
    returned, sold = -target * negative, (np.maximum(target, 0) * seen).sum(axis=1)
    # A product that has ended may show nothing but returns among its zeros.
    small = (returned.sum(axis=1) - returned.max(axis=1) < LARGEST_RETURNED * sold) | (
        (sold == 0) & (2 * negative.sum(axis=1) < zeros)
    )
    sales = (
        (in_a_row <= zeros)
        & (negative.sum(axis=1) <= zeros + 1 + STRAY_RETURNS * seen.sum(axis=1))
        & small
    )
    return np.where(sales[:, None], np.maximum(target, 0), target)
