"""Writes the dashboards: `python3 -m grafana.source [FOLDER]`, from the top of the checkout."""

import sys
from pathlib import Path

from grafana.source import cluster, consumers, topics

folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "dashboards"
for name, module in {"cluster": cluster, "topics": topics, "consumers": consumers}.items():
    (folder / f"{name}.json").write_text(module.DASHBOARD)
