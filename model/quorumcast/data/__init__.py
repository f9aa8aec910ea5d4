"""From tables to regular series."""
