"""The outcome of every test on both brokers, as `results.tsv` keeps it."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from harness.broker import Kind

from upstream import franz_go, librdkafka, rust_rdkafka
from upstream.explained import EXPLAINED

SUITES = franz_go.SUITES | librdkafka.SUITES | rust_rdkafka.SUITES
KINDS: tuple[Kind, Kind] = "kafka", "klamm"
FILE = Path(__file__).with_name("results.tsv")
NOT_RUN = "-"


class Difference(NamedTuple):
    suite: str
    test: str
    reason: str | None


def counts(outcomes: Mapping[str, str]) -> str:
    found = [*outcomes.values()]
    words = [word for word in ("passed", "failed", "skipped") if word in found]
    return ", ".join(f"{found.count(word)} {word}" for word in words) or "not run"


class Results:
    def __init__(self) -> None:
        self.outcomes: dict[tuple[str, Kind], dict[str, str]] = defaultdict(dict)
        with FILE.open() as file:
            for row in csv.DictReader(file, dialect="excel-tab"):
                for kind in (kind for kind in KINDS if row[kind] != NOT_RUN):
                    self.outcomes[row["suite"], kind][row["test"]] = row[kind]

    def replace(self, suite: str, kind: Kind, outcomes: Mapping[str, str]) -> None:
        self.outcomes[suite, kind] = dict(outcomes)

    def save(self) -> None:
        with FILE.open("w") as file:
            rows = csv.writer(file, dialect="excel-tab", lineterminator="\n")
            rows.writerow(["suite", "test", *KINDS])
            for suite in SUITES:
                both = [self.outcomes[suite, kind] for kind in KINDS]
                for test in sorted(both[0] | both[1]):
                    rows.writerow([suite, test, *(each.get(test, NOT_RUN) for each in both)])

    def differences(self) -> Iterator[Difference]:
        """The tests that pass on Kafka and not on klamm."""
        for suite in SUITES:
            for test, outcome in sorted(self.outcomes[suite, "kafka"].items()):
                if outcome == "passed" and self.outcomes[suite, "klamm"].get(test) != "passed":
                    reasons = (
                        why for names, why in EXPLAINED if re.match(names, f"{suite} {test}")
                    )
                    yield Difference(suite, test, next(reasons, None))
