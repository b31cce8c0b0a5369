"""What goes in and out of each topic, and the state of its partitions."""

from grafana.source.panels import Json, chart, dashboard, heading, stat, table

SIZE = "klamm_topic_size_bytes{@}"


def rate(counted: str) -> str:
    return f"rate(klamm_topic_{counted}_total{{@}}[@])"


def by_topic(query: str) -> str:
    return f"sum by (topic) ({query})"


def top(title: str, unit: str, query: str) -> Json:
    return chart(title, unit, {"{{topic}}": f"topk(10, {by_topic(query)})"}, "The top ten.")


def partition(name: str) -> str:
    """During a change of leader, two brokers may report a partition."""
    return f"max by (topic, partition) (klamm_partition_{name}{{@}})"


TOPICS = {
    "Bytes in": ("Bps", by_topic(rate("produced_bytes"))),
    "Bytes out": ("Bps", by_topic(rate("fetched_bytes"))),
    "Records in": ("rps", by_topic(rate("produced_records"))),
    "Records out": ("rps", by_topic(rate("fetched_records"))),
    "Size of all replicas": ("bytes", by_topic(SIZE)),
}
PARTITIONS = {
    "Size": ("bytes", partition("size_bytes")),
    "Start": ("locale", partition("start_offset")),
    "Last stable": ("locale", partition("last_stable_offset")),
    "End": ("locale", partition("end_offset")),
    "Replicas": ("none", partition("replicas")),
    "In sync": ("none", partition("in_sync_replicas")),
}

DASHBOARD = dashboard(
    "topics",
    {"topic": "klamm_topic_size_bytes"},
    [
        [
            stat("Records in", f"sum({rate('produced_records')})", "rps"),
            stat("Bytes in", f"sum({rate('produced_bytes')})", "Bps"),
            stat("Bytes out", f"sum({rate('fetched_bytes')})", "Bps"),
            stat("Size of all replicas", f"sum({SIZE})", "bytes"),
        ],
        [table("Topics", TOPICS)],
        [
            top("Bytes in", "Bps", rate("produced_bytes")),
            top("Bytes out", "Bps", rate("fetched_bytes")),
            top("Bytes to followers", "Bps", rate("replicated_bytes")),
        ],
        [
            top("Records in", "rps", rate("produced_records")),
            top("Records out", "rps", rate("fetched_records")),
            top("Size of all replicas", "bytes", SIZE),
        ],
        heading("Partitions"),
        [table("Partitions", PARTITIONS)],
        [
            top(
                "Offsets behind an open transaction",
                "short",
                f"{partition('end_offset')} - {partition('last_stable_offset')}",
            ),
            top(
                "Replicas out of sync",
                "short",
                f"clamp_min({partition('replicas')} - {partition('in_sync_replicas')}, 0)",
            ),
        ],
    ],
)
