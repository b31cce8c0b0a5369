"""Decides which suites run at the same time."""

from collections.abc import Iterable
from itertools import combinations

# Most tests wait more than they compute. More workers than this overload two cores.
WORKERS = 3

# Long suites start first, so that none is left running alone at the end. The others follow.
FIRST = [
    "clients",
    "cluster",
    "security",
    "differential",
    "transactions",
    "mirror",
    "chaos",
    "lifecycle",
    "recovery",
    "tiering",
    "durability",
    "schemas",
    "applications",
    "overload",
    "monitoring",
    "console",
    "deployments",
    "manual",
]

# Of each set, only one suite runs at a time.
EXCLUSIVE = [
    # Each of these keeps both cores busy with starting JVMs.
    {"applications", "clients", "mirror", "transactions"},
    # The relay of `chaos` reads the kernel's whole table of sockets for each new connection, and
    # `overload` opens thousands. Both also load the disk while they hold clients to deadlines.
    {"chaos", "overload"},
]

# With --full, `manual` compiles klamm and RocksDB on every core.
ALONE_IF_FULL = "manual"


def start_order(name: str) -> tuple[int, str]:
    return FIRST.index(name) if name in FIRST else len(FIRST), name


def can_run_together(names: Iterable[str], full: bool) -> bool:
    for one, other in combinations(names, 2):
        if any({one, other} <= exclusive for exclusive in EXCLUSIVE):
            return False
        if full and ALONE_IF_FULL in (one, other):
            return False
    return True
