"""What `grafana/` holds, checked without a broker."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness.broker import ROOT

from monitoring.prometheus import GRAFANA, MANUAL, promtool

pytestmark = pytest.mark.klamm_only
RULES = (GRAFANA / "alerts.yml").read_text()
ALERTS = re.findall(r"alert: (\w+)", RULES)
LAG = 'klamm_group_lag_seconds{group="g",topic="t"}'
MEMBERS = 'klamm_group_members{group="g"}'
COMMITTED = 'klamm_group_partition_committed_offset{group="g",topic="t",partition="0"}'
QUEUE = 'klamm_queue_{}{{group="g",topic="t"}}'.format
MIRROR = 'klamm_mirror_{}{{mirror="m"}}'.format
SYNCS = 'klamm_log_sync_duration_seconds_bucket{{le="{}"}}'.format

# For each alert: series that must leave it quiet, and the changes to them that must fire it. A
# series is its first value, and what it gains each minute.
CASES = {
    "KlammNodeUnreachable": ({"up": "1+0"}, {"up": "0+0"}),
    "KlammBrokerDown": ({"klamm_cluster_broker_up": "1+0"}, {"klamm_cluster_broker_up": "0+0"}),
    "KlammNoController": (
        {'klamm_controller_connected{n="1"}': "0+0", 'klamm_controller_connected{n="2"}': "1+0"},
        {'klamm_controller_connected{n="2"}': "0+0"},
    ),
    "KlammControllerBehind": (
        {"klamm_raft_member_silence_seconds": "0.2+0", "klamm_raft_member_lag_entries": "3+0"},
        {"klamm_raft_member_silence_seconds": "0+60"},
    ),
    **{
        alert: ({metric: "0+0"}, {metric: "1+0"})
        for alert, metric in {
            "KlammPartitionsOffline": "klamm_cluster_offline_partitions",
            "KlammPartitionsUnderMinIsr": "klamm_cluster_under_min_isr_partitions",
            "KlammPartitionsUnderReplicated": "klamm_cluster_under_replicated_partitions",
            "KlammRecordsLost": "klamm_cluster_data_loss_partitions",
            "KlammClockSkew": "klamm_clock_doubted",
            "KlammDirectoryStalled": "klamm_log_dir_stalled",
            "KlammDiskFull": "klamm_log_dir_full",
            "KlammBucketFailing": 'klamm_remote_failing{kind="upload"}',
            "KlammObjectDamaged": 'klamm_remote_failing{kind="damage"}',
            "KlammMetricsIncomplete": 'klamm_scrape_omitted_series{detail="group"}',
        }.items()
    },
    "KlammDirectoryOffline": ({"klamm_log_dir_online": "1+0"}, {"klamm_log_dir_online": "0+0"}),
    "KlammDiskFilling": (
        {"klamm_log_dir_capacity_bytes": "100+0", "klamm_log_dir_free_bytes": "11+0"},
        {"klamm_log_dir_free_bytes": "9+0"},
    ),
    "KlammDamagedRecords": (
        {"klamm_log_read_errors_total": "5+0"},
        {"klamm_log_read_errors_total": "5+1"},
    ),
    "KlammSlowSyncs": (
        {SYNCS(0.25): "0+995", SYNCS(1): "0+1000", SYNCS("+Inf"): "0+1000"},
        {SYNCS(0.25): "0+980"},
    ),
    "KlammWriteStalls": (
        {"klamm_rocksdb_stall_seconds_total": "0+1"},
        {"klamm_rocksdb_stall_seconds_total": "0+6"},
    ),
    "KlammProduceErrors": (
        {
            'klamm_request_duration_seconds_count{api="Produce"}': "0+100",
            'klamm_request_errors_total{api="Produce"}': "0+4",
            'klamm_request_errors_total{api="Metadata"}': "0+100",
        },
        {'klamm_request_errors_total{api="Produce"}': "0+6"},
    ),
    "KlammConsumerLag": ({LAG: "200+0", MEMBERS: "2+0"}, {LAG: "400+0"}),
    "KlammConsumerGone": ({LAG: "400+60", MEMBERS: "0+0", COMMITTED: "7+0"}, {COMMITTED: "1 7+0"}),
    "KlammQueueStale": (
        {
            QUEUE("oldest_age_seconds"): "400+60",
            QUEUE("depth_records"): "7+0",
            QUEUE("waiting_records"): "5+0",
            QUEUE("in_flight_records"): "2+0",
        },
        {QUEUE("depth_records"): "8+0"},
    ),
    "KlammDeadLetters": (
        # The offsets are reset after 20 minutes.
        {QUEUE("dead_letters_total"): "9+0x20 2+0"},
        {QUEUE("dead_letters_total"): "9+0x20 10+0"},
    ),
    "KlammDeadLettersBlocked": (
        {QUEUE("pending_dead_letters"): "0+0", QUEUE("dead_letters_total"): "9+0"},
        {QUEUE("pending_dead_letters"): "1+0"},
    ),
    "KlammMirrorStopped": (
        {MIRROR("stopped_partitions"): "0+0", MIRROR("sync_problems"): "0+0"},
        {MIRROR("sync_problems"): "1+0"},
    ),
    "KlammMirrorFallingBehind": (
        {MIRROR("lag_records"): "90000-100"},
        {MIRROR("lag_records"): "10+100"},
    ),
    "KlammTransactionStuck": (
        {"klamm_transactions_oldest_age_seconds": "900+0"},
        {"klamm_transactions_oldest_age_seconds": "900+60"},
    ),
    "KlammFailedLogins": (
        {"klamm_failed_logins_total": "0+30"},
        {"klamm_failed_logins_total": "0+90"},
    ),
    "KlammCertificateExpiring": (
        {"klamm_certificate_expiry_timestamp_seconds": f"{15 * 86400}+0"},
        {"klamm_certificate_expiry_timestamp_seconds": f"{13 * 86400}+0"},
    ),
    "KlammFilesRunningOut": (
        {"process_max_fds": "1000+0", "process_open_fds": "700+0"},
        {"process_open_fds": "900+0"},
    ),
}


def test_promtool_passes_the_config_and_the_rules():
    promtool("check", "config", GRAFANA / "prometheus.yml")
    promtool("check", "rules", GRAFANA / "alerts.yml")


def test_each_alert_fires_for_its_fault_alone(tmp_path):
    def case(series, alerts):
        def in_job(name):
            return name.replace("{", '{job="klamm",') if "{" in name else name + '{job="klamm"}'

        given = [{"series": in_job(name), "values": f"{run}x30"} for name, run in series.items()]
        firing = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in alerts]
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        check = {"expr": query, "eval_time": "30m", "exp_samples": firing}
        return {"interval": "1m", "input_series": given, "promql_expr_test": [check]}

    assert sorted(CASES) == sorted(ALERTS)
    tests = [case(quiet, []) for quiet, _ in CASES.values()]
    tests += [case(quiet | fault, [alert]) for alert, (quiet, fault) in CASES.items()]
    file = tmp_path / "cases.json"
    file.write_text(json.dumps({"rule_files": [str(GRAFANA / "alerts.yml")], "tests": tests}))
    promtool("test", "rules", file)


def test_each_alert_links_to_its_runbook_entry_and_uses_known_metrics():
    manual = MANUAL.read_text()
    links = re.findall(r"runbook_url: (.*)", RULES)
    assert links == [f"docs/monitoring.md#{alert.lower()}" for alert in ALERTS]
    assert re.findall(r"^### (Klamm\w+)$", manual, re.M) == ALERTS
    for metric in re.findall(r"\b((?:klamm|process)_\w+?)(?:_bucket|_count)?\b", RULES):
        assert f"| `{metric}` |" in manual


def test_the_dashboards_are_made_from_their_source(tmp_path):
    subprocess.run([sys.executable, "-m", "grafana.source", tmp_path], cwd=ROOT, check=True)
    made, kept = tmp_path.iterdir(), (GRAFANA / "dashboards").iterdir()
    assert {each.name: each.read_text() for each in made} == {
        each.name: each.read_text() for each in kept
    }


def test_the_dashboards_fit_grafanas_schema(tmp_path):
    def check(*paths):
        command = ["go", "-C", Path(__file__).with_name("schema"), "run", ".", *paths]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.returncode and done.stdout + done.stderr

    boards = sorted((GRAFANA / "dashboards").iterdir())
    assert check(*boards) == 0
    misspelt = tmp_path / "misspelt.json"
    misspelt.write_text("legendFormats".join(boards[0].read_text().rsplit("legendFormat", 1)))
    assert "legendFormats" in check(misspelt)
