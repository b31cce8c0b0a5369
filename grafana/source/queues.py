"""How much work each share group has left, and how much of it fails."""

from grafana.source.consumers import GROUP, MEMBERS, READER, top
from grafana.source.panels import dashboard, heading, stat, table


def total(series: str) -> str:
    """Each partition is reported by its share coordinator, so a queue spans brokers."""
    return f"sum by (group, topic) ({series})"


def records(name: str) -> str:
    return total(f"klamm_queue_{name}{{@}}")


def rate(name: str) -> str:
    return total(f"rate(klamm_queue_{name}_total{{@}}[@])")


OLDEST = "max by (group, topic) (klamm_queue_oldest_age_seconds{@})"
DEPTH, PENDING = records("depth_records"), records("pending_dead_letters")
IN_FLIGHT, WAITING = records("in_flight_records"), records("waiting_records")
QUEUES = {
    "Depth": ("locale", DEPTH),
    "Oldest record": ("s", OLDEST),
    "In flight": ("locale", IN_FLIGHT),
    "Waiting": ("locale", WAITING),
    "Redeliveries": ("locale", records("redeliveries_total")),
    "Dead letters": ("locale", records("dead_letters_total")),
}

DASHBOARD = dashboard(
    "queues",
    {"group": "klamm_queue_in_flight_records"},
    [
        [
            stat("Depth", f"sum({DEPTH})"),
            stat("Oldest record", f"max({OLDEST})", "s"),
            stat("In flight", f"sum({IN_FLIGHT})"),
            stat("Unwritten dead letters", f"sum({PENDING})", alarm="orange"),
        ],
        [top("Depth", "short", READER, DEPTH), top("Oldest record", "s", READER, OLDEST)],
        [table("Queues", QUEUES)],
        [
            top("In flight", "short", READER, IN_FLIGHT),
            top("Waiting for a retry or their time", "short", READER, WAITING),
            top("Members", "short", GROUP, f"{MEMBERS} and on (group) {IN_FLIGHT}"),
        ],
        heading("Failures"),
        [
            top("Redeliveries", "rps", READER, rate("redeliveries")),
            top("Dead letters", "rps", READER, rate("dead_letters")),
            top("Unwritten dead letters", "short", READER, PENDING),
        ],
    ],
)
