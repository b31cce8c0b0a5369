"""Why a test passes on Apache Kafka and not on klamm."""

# A regular expression for the start of "SUITE TEST", and the reason.
EXPLAINED: list[tuple[str, str]] = []
