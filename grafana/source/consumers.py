"""How far behind each group is, and whether it is stable."""

from grafana.source.panels import Json, chart, dashboard, heading, stat, table

GROUP, READER = "{{group}}", "{{group}} on {{topic}}"


def of(name: str, by: str) -> str:
    """During a change of coordinator, two brokers may report a group."""
    return f"max by ({by}) (klamm_group_{name}{{@}})"


def top(title: str, unit: str, legend: str, query: str) -> Json:
    return chart(title, unit, {legend: f"topk(10, {query})"}, "The top ten.")


SECONDS, RECORDS = of("lag_seconds", "group, topic"), of("lag_records", "group, topic")
MEMBERS = of("members", "group")
STATES = f"sum by (state) ({of('state', 'group, state')})"
PROGRESS = "sum by (group, topic) (deriv(klamm_group_partition_committed_offset{@}[@]))"
REBALANCES = "sum by (group) (changes(klamm_group_epoch{@}[@]))"
PARTITIONS = {
    "Lag": ("s", of("partition_lag_seconds", "group, topic, partition")),
    "Records behind": ("locale", of("partition_lag_records", "group, topic, partition")),
    "Committed": ("locale", of("partition_committed_offset", "group, topic, partition")),
}

DASHBOARD = dashboard(
    "consumers",
    {"group": "klamm_group_members"},
    [
        [
            stat("Groups", f"count({MEMBERS})"),
            stat("Members", f"sum({MEMBERS})"),
            stat("Greatest lag", f"max({SECONDS})", "s"),
            stat("Records behind", f"sum({RECORDS})"),
        ],
        [top("Lag", "s", READER, SECONDS), top("Records behind", "short", READER, RECORDS)],
        [table("Lag by topic", {"Lag": ("s", SECONDS), "Records behind": ("locale", RECORDS)})],
        [
            top("Records committed", "rps", READER, PROGRESS),
            top("Members", "short", GROUP, MEMBERS),
        ],
        [
            chart("Groups by state", "short", {"{{state}}": STATES}),
            top("Rebalances", "short", GROUP, REBALANCES),
        ],
        heading("Partitions"),
        [table("Lag by partition", PARTITIONS)],
    ],
)
