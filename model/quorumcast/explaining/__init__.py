"""Why a forecast is what it is: a baseline, and the effects of inputs, seasons and dates."""
