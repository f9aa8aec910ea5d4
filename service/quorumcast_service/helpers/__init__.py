"""Processes that answer the requests which would hold up the API's own interpreter."""
