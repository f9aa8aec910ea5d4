"""What is settled about a series before any member is fitted."""
