# Scrapes the nodes of compose.yml.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: klamm
    static_configs:
      - targets: ["klamm-1:9644", "klamm-2:9644", "klamm-3:9644"]
