# Scrapes the three nodes of `klamm cluster`. For your own, list each node's `http.listener`.
# The dashboards and the alerts take each job whose name begins with "klamm" for one cluster.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: klamm
    static_configs:
      - targets: ["127.0.0.1:9094", "127.0.0.1:9097", "127.0.0.1:9100"]
