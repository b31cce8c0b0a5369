"""The differences from Apache Kafka that klamm means to have in transactions.

Each row has the fields of a `deliberate.Deliberate`.
"""

from differential.compare import MISSING

TRANSACTION_DIFFERENCES = [
    (
        "transaction.version cannot be lowered. Kafka supports it from 0, which v3 cannot say.",
        "ApiVersions",
        r"supported_features\[transaction\.version\](\.min_version)?",
        lambda step, found: (
            (found.expected, found.actual) == (0, 2)
            or (step.version == 3 and found.expected == MISSING)
        ),
    ),
    (
        "In a new transaction, the sequence numbers of an earlier one are refused, not a retry.",
        "Produce",
        r"responses\[.*\]\.partition_responses\[.*\]\.\w+",
        lambda step, found: (
            found.within[0]["error_code"] == 0
            and "transaction that has ended" in (found.within[1].get("error_message") or "")
        ),
    ),
]
