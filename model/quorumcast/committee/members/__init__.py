"""The kinds of member, behind one interface."""
