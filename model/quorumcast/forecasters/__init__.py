"""The forecasters of a committee, each in a folder of its own, and what they all read."""
