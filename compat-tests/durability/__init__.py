"""Crash tests: kill -9, power loss, failed syncs and damaged files."""
