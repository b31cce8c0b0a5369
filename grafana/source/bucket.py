"""Whether the uploads keep up, and what the object store is asked."""

from grafana.source.panels import chart, dashboard, stat

NODE = "{{instance}}"
OPERATION = "{{operation}}"


def rate(name: str, label: str) -> str:
    return f"sum by ({label}) (rate(klamm_remote_{name}_total{{@}}[@]))"


DASHBOARD = dashboard(
    "bucket",
    {},
    [
        [
            stat("Failing", "sum(klamm_remote_failing{@})", alarm="red"),
            stat("Segments", "max(klamm_remote_segments{@})"),
            stat("In the bucket", "sum(klamm_remote_bytes{@})", unit="bytes"),
            stat("Longest wait", "max(klamm_remote_pending_seconds{@})", unit="s"),
        ],
        [
            chart("To upload", "bytes", {NODE: "klamm_remote_pending_bytes{@}"}),
            chart("Failing work", "short", {"{{kind}}": "sum by (kind) (klamm_remote_failing{@})"}),
        ],
        [
            chart("In the bucket", "bytes", {NODE: "klamm_remote_bytes{@}"}),
            chart("Uploaded", "Bps", {NODE: rate("uploaded_bytes", "instance")}),
            chart("Downloaded", "Bps", {NODE: rate("downloaded_bytes", "instance")}),
        ],
        [
            chart("Requests", "reqps", {OPERATION: rate("requests", "operation")}),
            chart("Failed requests", "reqps", {OPERATION: rate("errors", "operation")}),
        ],
    ],
)
