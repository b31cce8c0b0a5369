"""Health first, then requests, replication, storage and the processes."""

from grafana.source.panels import Json, chart, dashboard, heading, stat

NODE, DIR = "{{instance}}", "{{instance}} {{dir}}"
REQUESTS = "klamm_request_duration_seconds"


def rate(metric: str, by: str, only: str = "") -> str:
    return f"sum by ({by}) (rate({metric}{{@{only}}}[@]))"


def quantile(share: float, metric: str, by: str, only: str = "") -> str:
    return f"histogram_quantile({share}, {rate(f'{metric}_bucket', f'le, {by}', only)})"


def whole(title: str, metric: str, alarm: str | None = None) -> Json:
    """Every node reports these for the whole cluster."""
    return stat(title, f'max(klamm_cluster_{metric}{{job="$job"}})', alarm=alarm)


UP = 'min by (broker) (klamm_cluster_broker_up{job="$job"})'
HEALTH = [
    stat("Brokers up", f"sum({UP})"),
    stat("Brokers down", f"sum(1 - {UP})", alarm="red"),
    whole("Topics", "topics"),
    whole("Partitions", "partitions"),
    whole("Offline", "offline_partitions", "red"),
    whole("Under min ISR", "under_min_isr_partitions", "red"),
    whole("Under-replicated", "under_replicated_partitions", "orange"),
    whole("Moving", "reassigning_partitions"),
]

NETWORK = {
    "in {{instance}}": rate("klamm_received_bytes_total", "instance"),
    "out {{instance}}": rate("klamm_sent_bytes_total", "instance"),
}
PRODUCE = {
    f"p{share * 100:g}": quantile(share, REQUESTS, "api", ',api="Produce"')
    for share in (0.5, 0.99, 0.999)
}
OTHERS = quantile(0.99, REQUESTS, "api", ',api!~"Produce|Fetch|JoinGroup|SyncGroup"')
LOGINS = {
    "accepted {{listener}}": rate("klamm_logins_total", "listener"),
    "failed {{listener}}": rate("klamm_failed_logins_total", "listener"),
}
THROTTLED = rate("klamm_quota_throttle_duration_seconds_sum", "listener")
CLIENTS = [
    [
        chart("Network", "Bps", NETWORK, "With the traffic between nodes."),
        chart("Requests", "reqps", {"{{api}}": rate(f"{REQUESTS}_count", "api") + " > 0"}),
        chart(
            "Errors",
            "reqps",
            {"{{api}} {{error}}": rate("klamm_request_errors_total", "api, error")},
            "Some are routine, such as MEMBER_ID_REQUIRED when a consumer joins.",
        ),
    ],
    [
        chart("Produce latency", "s", PRODUCE),
        chart("Other latency, p99", "s", {"{{api}}": OTHERS + " > 0"}, "Without long polls."),
        chart("Connections", "short", {"{{instance}} {{listener}}": "klamm_connections{@}"}),
    ],
    [
        chart("Logins", "ops", LOGINS),
        chart("Connections held by quotas", "short", {"{{listener}}": THROTTLED}, "On average."),
        chart(
            "Transactions",
            "ops",
            {"{{outcome}}": rate("klamm_transactions_ended_total", "outcome")},
        ),
    ],
]

CHANGES = {
    "left an ISR": "sum(rate(klamm_isr_shrinks_total{@}[@]))",
    "joined an ISR": "sum(rate(klamm_isr_expansions_total{@}[@]))",
    "new leader": "sum(rate(klamm_leader_changes_total{@}[@]))",
}
MEMBERS = 'max by (member) (klamm_raft_member_lag_entries{job="$job"})'
REPLICATION = [
    [
        chart("Leaders", "short", {NODE: "klamm_broker_leaders{@}"}),
        chart("Replicas", "short", {NODE: "klamm_broker_replicas{@}"}),
        chart("ISR and leader changes", "ops", CHANGES),
    ],
    [
        chart("Active controller", "bool_yes_no", {NODE: "klamm_raft_leader{@}"}),
        chart("Raft term", "none", {NODE: "klamm_raft_term{@}"}),
        chart("Entries that a controller lacks", "short", {"node {{member}}": MEMBERS}),
    ],
]

SYNCS = quantile(0.99, "klamm_log_sync_duration_seconds", "instance, dir")
USED = "1 - klamm_log_dir_free_bytes{@} / klamm_log_dir_capacity_bytes{@}"
STORAGE = [
    [
        chart("Written", "Bps", {DIR: rate("klamm_log_appended_bytes_total", "instance, dir")}),
        chart("Read", "Bps", {"{{source}}": rate("klamm_log_read_bytes_total", "source")}),
        chart("Sync latency, p99", "s", {DIR: SYNCS}),
    ],
    [
        chart("Disk used", "percentunit", {DIR: USED}),
        chart(
            "RocksDB stalls",
            "percentunit",
            {DIR: rate("klamm_rocksdb_stall_seconds_total", "instance, dir")},
        ),
        chart(
            "RocksDB compaction backlog",
            "bytes",
            {DIR: "klamm_rocksdb_pending_compaction_bytes{@}"},
        ),
    ],
]

PROCESS = [
    chart("CPU cores", "short", {NODE: rate("process_cpu_seconds_total", "instance")}),
    chart("Memory", "bytes", {NODE: "process_resident_memory_bytes{@}"}),
    chart("Open files", "short", {NODE: "process_open_fds{@}"}),
]

DASHBOARD = dashboard(
    "cluster",
    {"instance": "klamm_node_info"},
    [
        HEALTH,
        heading("Clients"),
        *CLIENTS,
        heading("Replication"),
        *REPLICATION,
        heading("Storage"),
        *STORAGE,
        heading("Process"),
        PROCESS,
    ],
)
