"""Writes the dashboards: `python3 -m grafana.source [FOLDER]`, from the top of the checkout."""

import sys
from pathlib import Path

from grafana.source import bucket, cluster, consumers, mirrors, queues, topics

folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "dashboards"
for module in cluster, topics, consumers, queues, mirrors, bucket:
    name = module.__name__.rpartition(".")[2]
    (folder / f"{name}.json").write_text(module.DASHBOARD)
