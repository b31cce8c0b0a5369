"""Throttling, as a client sees it on the wire."""
