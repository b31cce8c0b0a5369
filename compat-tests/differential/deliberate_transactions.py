"""The differences from Apache Kafka that klamm means to have in transactions.

Each row has the fields of a `deliberate.Deliberate`.
"""

TRANSACTION_DIFFERENCES = []
