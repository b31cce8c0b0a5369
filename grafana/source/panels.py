"""Grafana's JSON for the few kinds of panel that the dashboards use.

In a query, `{@}` stands for the selection made with the dashboard's variables, and `[@]` for the
window of a rate.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

Json = dict[str, Any]
SOURCE = {"type": "prometheus", "uid": "${datasource}"}
COLUMNS = 24
HEIGHTS = {"row": 1, "stat": 4, "timeseries": 8, "table": 9}


def stat(title: str, query: str, unit: str = "short", alarm: str | None = None) -> Json:
    """With `alarm`, it is green at 0 and has that colour otherwise."""
    steps: list[Json] = [{"color": "green" if alarm else "text", "value": None}]
    steps += [{"color": alarm, "value": 1}] if alarm else []
    defaults = {"unit": unit, "thresholds": {"mode": "absolute", "steps": steps}}
    options = {
        "reduceOptions": {"calcs": ["lastNotNull"]},
        "colorMode": "value",
        "graphMode": "none",
        "justifyMode": "auto",
        "orientation": "auto",
        "textMode": "value",
        "wideLayout": True,
        "showPercentChange": False,
        "percentChangeColorMode": "standard",
    }
    return _panel("stat", title, [{"expr": query, "instant": True}], defaults, options)


def chart(title: str, unit: str, queries: Mapping[str, str], note: str | None = None) -> Json:
    """`queries` is by legend."""
    targets = [{"expr": query, "legendFormat": legend} for legend, query in queries.items()]
    defaults = {"unit": unit, "min": 0, "custom": {"fillOpacity": 8, "showPoints": "never"}}
    options = {
        "legend": {"displayMode": "list", "placement": "bottom", "showLegend": True, "calcs": []},
        "tooltip": {"mode": "multi", "sort": "desc"},
    }
    described = {"description": note} if note else {}
    return _panel("timeseries", title, targets, defaults, options) | described


def table(title: str, columns: Mapping[str, tuple[str, str]]) -> Json:
    """Each column has a unit and a query. Rows are joined on their labels, and the first sorts."""
    targets = [{"expr": query, "instant": True, "format": "table"} for _, query in columns.values()]
    order = [{"displayName": next(iter(columns)), "desc": True}]
    options = {"frameIndex": 0, "showHeader": True, "sortBy": order}
    panel = _panel("table", title, targets, {}, options)
    names = {f"Value #{each['refId']}": name for each, name in zip(targets, columns, strict=True)}
    panel["transformations"] = [
        {"id": "merge", "options": {}},
        {"id": "organize", "options": {"excludeByName": {"Time": True}, "renameByName": names}},
    ]
    panel["fieldConfig"]["overrides"] = [
        {
            "matcher": {"id": "byName", "options": name},
            "properties": [{"id": "unit", "value": unit}],
        }
        for name, (unit, _) in columns.items()
    ]
    return panel


def heading(title: str) -> list[Json]:
    return [{"type": "row", "title": title, "collapsed": False, "panels": []}]


def dashboard(name: str, filters: Mapping[str, str], lines: Sequence[Sequence[Json]]) -> str:
    """`filters` gives each label to select by, and a metric that has all its values.

    The panels of a line share its width. The text has one panel to a line, to keep diffs short.
    """
    selection = ",".join(['job="$job"', *(f'{label}=~"${label}"' for label in filters)])
    panels: list[Json] = []
    top = 0
    for line in lines:
        width, height = COLUMNS // len(line), HEIGHTS[line[0]["type"]]
        for place, panel in enumerate(line):
            position = {"x": place * width, "y": top, "w": width, "h": height}
            panels.append({"id": len(panels) + 1, "gridPos": position} | panel)
            for target in panel.get("targets", []):
                target["expr"] = target["expr"].replace("{@", "{" + selection)
                target["expr"] = target["expr"].replace("[@]", "[$__rate_interval]")
        top += height

    source = {"type": "datasource", "name": "datasource", "label": "Source", "query": "prometheus"}
    variables = [source, _variable("job", "Cluster", "klamm_node_info")]
    for label, metric in filters.items():
        choice = {"multi": True, "includeAll": True, "allValue": ".*"}
        variables.append(_variable(label, label.title(), f'{metric}{{job="$job"}}') | choice)
    link = {"type": "dashboards", "title": "klamm", "tags": ["klamm"], "icon": "", "tooltip": ""}
    flags = {"asDropdown": False, "targetBlank": False, "includeVars": True, "keepTime": True}
    board = {
        "uid": f"klamm-{name}",
        "title": f"klamm {name}",
        "tags": ["klamm"],
        "schemaVersion": 39,
        "graphTooltip": 1,
        "refresh": "30s",
        "time": {"from": "now-1h", "to": "now"},
        "annotations": {"list": []},
        "links": [link | flags],
        "templating": {"list": variables},
    }
    head = "".join(f"  {json.dumps(key)}: {json.dumps(value)},\n" for key, value in board.items())
    listed = ",\n".join(f"    {json.dumps(panel)}" for panel in panels)
    return f'{{\n{head}  "panels": [\n{listed}\n  ]\n}}\n'


def _variable(name: str, label: str, series: str) -> Json:
    query = f"label_values({series}, {name})"
    looks = {"type": "query", "name": name, "label": label, "sort": 1}
    # 2 asks again whenever the time range changes.
    return looks | {"datasource": SOURCE, "query": query, "refresh": 2}


def _panel(kind: str, title: str, targets: list[Json], defaults: Json, options: Json) -> Json:
    for place, target in enumerate(targets):
        target |= {"refId": chr(ord("A") + place), "datasource": SOURCE}
    return {
        "type": kind,
        "title": title,
        "datasource": SOURCE,
        "targets": targets,
        "fieldConfig": {"defaults": defaults, "overrides": []},
        "options": options,
    }
