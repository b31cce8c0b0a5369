"""Writes the dashboards: `python3 -m grafana.source [FOLDER]`, from the top of the checkout."""

import sys
from pathlib import Path

from grafana.source import cluster, consumers, queues, topics

folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "dashboards"
modules = {"cluster": cluster, "topics": topics, "consumers": consumers, "queues": queues}
for name, module in modules.items():
    (folder / f"{name}.json").write_text(module.DASHBOARD)
