"""Plain rules, to which a committee gives way if it clearly loses to them."""
