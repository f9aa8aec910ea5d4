"""A Gaussian process over the calendar, which learns a year from one cycle."""
