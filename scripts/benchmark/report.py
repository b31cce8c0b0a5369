"""The results as Markdown."""

from statistics import median

from benchmark.rounds import Outcome, Rounds
from benchmark.targets import CEILINGS, FLOORS, standings
from benchmark.workloads import Figures

NAMES = {"klamm": "klamm", "kafka": "Kafka"}
UPSETS = {
    "leader_changes": "New leader epochs",
    "isr_shrinks": "ISR shrinks",
    "raft_elections": "New Raft epochs",
}


def tables(rounds: Rounds, title: str) -> list[str]:
    """Those that have any rows."""
    found = [
        figures_table(rounds, title),
        *(alone_table(name, figures) for name, figures in rounds.alone.items()),
        upsets_table(rounds),
        cores_table(rounds),
    ]
    return [table for table in found if table]


def figures_table(rounds: Rounds, title: str) -> str:
    outcomes = rounds.outcomes
    compared = len(outcomes) == 2
    rows = [[title, *(NAMES[kind] for kind in outcomes)]]
    rows[0] += ["klamm / Kafka", "Range of the ratio", "Target"] if compared else ["Range"]
    verdicts = {each.label: f"{each.target:.3g}, {each.verdict}" for each in standings(rounds)}
    for label in _first(rounds).figures:
        series = {kind: [each.figures[label] for each in outcomes[kind]] for kind in outcomes}
        row = [label, *(_number(median(each)) for each in series.values())]
        if compared:
            ratios = rounds.ratios(label)
            rows.append([*row, _number(median(ratios)), _range(ratios), verdicts.get(label, "")])
        else:
            rows.append([*row, _range(*series.values())])
    return _table(rows)


def cores_table(rounds: Rounds) -> str:
    rows = [["Cores kept busy"]]
    for kind in rounds.outcomes:
        rows[0] += [NAMES[kind], "its load generator"]
    for title in _first(rounds).cores:
        row = [title]
        for outcomes in rounds.outcomes.values():
            row.append(f"{median(each.cores[title].broker for each in outcomes):.2f}")
            row.append(f"{median(each.cores[title].generator for each in outcomes):.2f}")
        rows.append(row)
    return _table(rows)


def upsets_table(rounds: Rounds) -> str:
    """Totals over all runs. No fault was made in them, so each count should be 0."""
    rows = [["Under full load", "Seconds", "MB/s", *UPSETS.values()]]
    for (title, kind), results in rounds.full_loads.items():
        total = {name: sum(each[name] for each in results) for name in results[0]}
        load = [_number(total["seconds"]), _number(total["bytes"] / 1e6 / total["seconds"])]
        rows.append([f"{title}: {NAMES[kind]}", *load, *(str(total[name]) for name in UPSETS)])
    return _table(rows)


def alone_table(title: str, rounds: list[Figures]) -> str:
    has_target = not (CEILINGS | FLOORS).keys().isdisjoint(rounds[0])
    rows = [[title, "Median", "Range", *(["Target"] if has_target else [])]]
    for label in rounds[0]:
        values = [each[label] for each in rounds]
        row = [label, _number(median(values)), _range(values)]
        if ceiling := CEILINGS.get(label):
            row.append(f"{ceiling}, {'met' if median(values) <= ceiling else 'missed'}")
        elif floor := FLOORS.get(label):
            row.append(f"{floor}, {'met' if median(values) >= floor else 'missed'}")
        elif has_target:
            row.append("")
        rows.append(row)
    return _table(rows)


def _range(values: list[float]) -> str:
    return f"{_number(min(values))} to {_number(max(values))}"


def _first(rounds: Rounds) -> Outcome:
    return next(iter(rounds.outcomes.values()))[0]


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def _table(rows: list[list[str]]) -> str:
    header, *body = rows
    if not body:
        return ""
    alignment = ["---"] + ["---:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, alignment, *body])
