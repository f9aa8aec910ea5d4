"""The HTTP API, the command line and the web page."""
