"""The differences from Apache Kafka that klamm means to have in transactions.

Each row has the fields of a `deliberate.Deliberate`.
"""

TRANSACTION_DIFFERENCES = [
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
