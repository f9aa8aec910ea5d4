"""Fitting the candidates for a local ensemble, with a folder for each kind of member."""
