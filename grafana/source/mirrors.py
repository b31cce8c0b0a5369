"""How far each mirror is behind its source, and whether anything has stopped."""

from grafana.source.panels import chart, dashboard, stat, table

MIRROR = "{{mirror}}"


def total(name: str) -> str:
    """Each broker reports the partitions that it leads, so a mirror spans brokers."""
    return f"sum by (mirror) (klamm_mirror_{name}{{@}})"


LAG, PARTITIONS = total("lag_records"), total("partitions")
STOPPED, PROBLEMS = total("stopped_partitions"), total("sync_problems")
FETCHED = "sum by (mirror) (rate(klamm_mirror_fetched_bytes_total{@}[@]))"
PAUSED = "max by (mirror) (klamm_mirror_paused{@})"
MIRRORS = {
    "Lag": ("locale", LAG),
    "Partitions": ("locale", PARTITIONS),
    "Stopped partitions": ("locale", STOPPED),
    "Other problems": ("locale", PROBLEMS),
    "Paused": ("bool_yes_no", PAUSED),
}

DASHBOARD = dashboard(
    "mirrors",
    {"mirror": "klamm_mirror_partitions"},
    [
        [
            stat("Lag", f"sum({LAG})"),
            stat("Paused", f"sum({PAUSED})", alarm="orange"),
            stat("Stopped partitions", f"sum({STOPPED})", alarm="red"),
            stat("Other problems", f"sum({PROBLEMS})", alarm="red"),
        ],
        [chart("Lag", "short", {MIRROR: LAG}), chart("Fetched", "Bps", {MIRROR: FETCHED})],
        [table("Mirrors", MIRRORS)],
    ],
)
