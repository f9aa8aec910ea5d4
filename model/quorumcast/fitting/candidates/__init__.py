"""The members that stand for seats, with a folder for each kind."""
