"""Runs the commands that the README and the docs give, and each way to install."""
