"""The requests that both brokers get, one file for each area."""
