"""Runs the suites side by side. `scripts/test` calls it."""
