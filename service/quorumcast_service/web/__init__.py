"""The web page: static files that use the same API as any other client."""
