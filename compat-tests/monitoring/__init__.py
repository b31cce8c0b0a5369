"""The metrics, and what `grafana/` makes of them, with a real Prometheus."""
