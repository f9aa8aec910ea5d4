"""Routes about stored models: descriptions, versions, aliases and files."""
