"""Times as people write them, and the calendars that give each time its row."""
