"""Tables in other layouts, brought to the usual one: a row for each series and time."""
