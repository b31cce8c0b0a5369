"""Makes docs/compatibility.md from the API table, the tests' own lists and the suites' results."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from string import Template

from clients.catalog import CLIENTS
from differential.deliberate import DELIBERATE
from differential.deliberate_security import SECURITY_DIFFERENCES
from harness.broker import ROOT

from upstream.results import KINDS, SUITES, Results, counts
from upstream.suite import KAFKA_RELEASE

FILE = ROOT / "docs/compatibility.md"
API_COLUMNS = 3


def api_table() -> dict[str, range]:
    rows = re.findall(r"^ +(\w+) (\d+)\.\.=(\d+) =>", (ROOT / "src/api/table.rs").read_text(), re.M)
    return {api: range(int(first), int(last) + 1) for api, first, last in rows}


def render() -> str:
    results = Results()
    totals = [
        [suite.title, *(counts(results.outcomes[name, kind]) for kind in KINDS)]
        for name, suite in SUITES.items()
    ]
    return Template(Path(__file__).with_name("page.md").read_text()).substitute(
        kafka_release=KAFKA_RELEASE,
        apis=_apis(),
        clients=", ".join(client.name for client in CLIENTS),
        streams_release=_release("streams", "<release>"),
        flink_release=_release("flink", r"flink-clients\S+\s+<version>"),
        spring_release=_release("spring", r"starter-kafka\S+\s+<version>"),
        counts=_table(["Suite", "Apache Kafka", "klamm"], totals),
        differences=_differences(results),
        replies=_replies(),
    )


def _table(heading: list[str], rows: Iterable[Iterable[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, ["---"] * len(heading), *rows])


def _apis() -> str:
    cells = [
        f"{api} {versions[0]}" + (f"–{versions[-1]}" if len(versions) > 1 else "")
        for api, versions in sorted(api_table().items())
    ]
    height = -(-len(cells) // API_COLUMNS)
    cells += [""] * (height * API_COLUMNS - len(cells))
    return _table(["API and versions"] * API_COLUMNS, (cells[row::height] for row in range(height)))


def _release(application: str, before: str) -> str:
    pom = ROOT / "compat-tests/applications" / application / "pom.xml"
    [release] = re.findall(f"{before}([^<]+)", pom.read_text())
    return str(release)


def _differences(results: Results) -> str:
    tests = defaultdict(set)
    for suite, test, reason in results.differences():
        # A test stands for its subtests.
        tests[suite, reason or "Not explained."].add(f"`{test.partition('/')[0]}`")
    rows = ([suite, ", ".join(sorted(names)), why] for (suite, why), names in tests.items())
    return _table(["Suite", "Tests", "Why"], rows)


def _replies() -> str:
    everything = set(api_table())
    apis: dict[str, set[str]] = defaultdict(set)
    for reason, pattern, *_ in [*DELIBERATE, *SECURITY_DIFFERENCES]:
        apis[reason] |= {api for api in everything if re.fullmatch(pattern, api)}
    rows = (["Any" if it == everything else ", ".join(sorted(it)), why] for why, it in apis.items())
    return _table(["APIs", "Difference"], sorted(rows))
