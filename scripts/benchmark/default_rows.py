"""The rows of "default against default", by the names that the command line knows them by."""

from dataclasses import dataclass, replace

from benchmark.workloads import (
    BY_DEFAULT,
    KEYED,
    RECORD_BYTES,
    Figures,
    Limit,
    Plan,
    Result,
    Workload,
    megabytes_per_second,
)

IDLE = "idle-partitions"
IDLE_RATIO = "Beside many / beside few"


@dataclass(frozen=True)
class Row(Workload):
    """One run, which times its writes under `title` and any reading back under `read_title`."""

    synced: bool | None = BY_DEFAULT
    read_title: str = ""
    # Otherwise the writes only make the backlog.
    shows_writes: bool = True
    # Multiples of the plan's limits.
    time_factor: float = 1
    bytes_factor: float = 1

    @property
    def counts_records(self) -> bool:
        return self.mode == "waiting"

    @property
    def is_steady(self) -> bool:
        return self.mode.startswith("steady")

    def rate_label_of(self, title: str) -> str:
        return f"{title} ({'records' if self.counts_records else 'MB'}/s)"

    def limit(self, plan: Plan) -> Limit:
        return self._scaled(plan.measurement)

    def warm_up_limit(self, plan: Plan) -> Limit:
        return self._scaled(plan.warm_up)

    def _scaled(self, limit: Limit) -> Limit:
        return Limit(limit.seconds * self.time_factor, int(limit.bytes * self.bytes_factor))

    def timed_parts(self, result: Result) -> dict[str, Result]:
        parts = {self.title: result} if self.shows_writes else {}
        return parts | ({self.read_title: result["read"]} if self.read_title else {})

    def figures(self, result: Result) -> Figures:
        figures: Figures = {}
        for title, part in self.timed_parts(result).items():
            if self.is_steady and part is result:
                figures[f"{title}, p50 (ms)"] = part["p50_millis"]
                figures[f"{title}, p99 (ms)"] = part["p99_millis"]
                # Beside a backlog, nearly all of the CPU goes to the reading.
                figures |= {} if self.read_title else self._cost(title, part)
            else:
                figures[self.rate_label_of(title)] = self._rate(part)
                figures |= self._cost(title, part)
        return figures | self.memory_figures(result)

    def _rate(self, part: Result) -> float:
        if self.counts_records:
            return float(part["operations"] / part["seconds"])
        return megabytes_per_second(part)

    def _cost(self, title: str, part: Result) -> Figures:
        seconds = part["broker_cpu_seconds"]
        if self.counts_records or (self.is_steady and not self.read_title):
            return {f"{title}, broker CPU (µs/record)": seconds * 1e6 / part["operations"]}
        return {f"{title}, broker CPU (s/GB)": seconds * 1e9 / part["bytes"]}


def _round_trip(title: str, mode: str, *flags: str) -> Row:
    return Row(f"{title}, produce", mode, flags=flags, read_title=f"{title}, read back")


def _bulk(client: str, value_bytes: int) -> Row:
    size = "1 KiB" if value_bytes == RECORD_BYTES else f"{value_bytes} B"
    values = f"-value-bytes={value_bytes}"
    if client == "generator":
        return _round_trip(f"The generator, {size}", "round-trip", values)
    title = f"{'Java' if client == 'java' else client}, {size}"
    return _round_trip(title, "bulk", values, f"-client={client}", "-producers=1")


def _backlog(title: str, *flags: str, bytes_factor: float = 1) -> Row:
    return Row(
        title,
        "round-trip",
        flags=flags,
        read_title=title,
        shows_writes=False,
        bytes_factor=bytes_factor,
    )


SINGLES = "-shape=singles"
WAITING = Row(
    "One waiting producer", "waiting", flags=("-producers=1", "-partitions=1"), bytes_factor=0.2
)
# The warm backlog of large batches is what "generator-large" reads back.
BACKLOGS = {
    "warm-small": _backlog("Warm backlog of small batches", SINGLES, bytes_factor=0.3),
    # klamm keeps batches this small in RocksDB. It would serve so few of them from its own memory
    # even with the page cache dropped, so this row has no cold twin.
    "warm-tiny": _backlog(
        "Warm backlog of tiny batches", SINGLES, "-value-bytes=100", bytes_factor=0.03
    ),
    "cold-large": _backlog("Cold backlog of large batches", "-cold"),
    "cold-small": _backlog("Cold backlog of small batches", SINGLES, "-cold", bytes_factor=0.3),
}
BULK = {
    f"{client}-{name}": _bulk(client, value_bytes)
    for client in ("franz-go", "librdkafka", "java", "generator")
    for name, value_bytes in (("small", 100), ("large", RECORD_BYTES))
}
USUAL = {
    **BULK,
    "tls": replace(_round_trip("franz-go over TLS, 1 KiB", "bulk", "-producers=1"), over_tls=True),
    "keyed-default": Row("The generator, keyed produce", "produce", flags=KEYED, bytes_factor=0.3),
    "waiting-one": WAITING,
    "waiting-fifty": Row(
        "Fifty waiting producers",
        "waiting",
        flags=("-producers=50", "-read-back"),
        read_title="Fifty waiting producers, read back",
        bytes_factor=0.3,
    ),
    "lagging": Row("Tailing from 128 MiB behind", "lagging"),
    **BACKLOGS,
    "retention-default": Row("The generator, under retention", "retention", bytes_factor=3),
}
# Shapes that nobody tunes for. They show whether a gain on the usual ones carries over.
HELD_OUT = {
    "odd-bulk": _round_trip(
        "3 of franz-go, 347 B, 7 partitions",
        "bulk",
        *("-producers=3", "-value-bytes=347", "-partitions=7"),
    ),
    "odd-large": _round_trip(
        "2 of librdkafka, 23,011 B, 61 partitions",
        "bulk",
        *("-client=librdkafka", "-producers=2", "-value-bytes=23011", "-partitions=61"),
    ),
    "odd-waiting": _round_trip(
        "13 waiting producers, 2,903 B, 37 partitions",
        "waiting",
        *("-producers=13", "-value-bytes=2903", "-partitions=37", "-read-back"),
    ),
}
ON_ONE_NODE = USUAL | HELD_OUT

STEADY = Row(
    "Three nodes, steady",
    "steady",
    flags=("-producers=2", "-rate=5000"),
    time_factor=2.5,
    bytes_factor=0.25,
)
ON_THREE_NODES = {
    "steady": STEADY,
    "steady-backlog": replace(
        STEADY,
        title="Three nodes, steady beside a backlog",
        mode="steady-backlog",
        read_title="Three nodes, that backlog",
    ),
}
DEFAULT_GROUPS = {
    "defaults": [*USUAL, *ON_THREE_NODES, IDLE],
    "defaults-one": [*USUAL],
    "defaults-three": [*ON_THREE_NODES, IDLE],
}
