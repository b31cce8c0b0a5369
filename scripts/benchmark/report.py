"""The results as Markdown."""

from statistics import median

from benchmark.rounds import Rounds

NAMES = {"klamm": "klamm", "kafka": "Kafka"}


def figures_table(rounds: Rounds) -> str:
    """Medians. A ratio is taken within each round, where the machine was in much the same state."""
    compared = len(rounds) == 2
    rows = [["", *(NAMES[kind] for kind in rounds)]]
    rows[0] += ["klamm / Kafka", "Range of the ratio"] if compared else ["Range"]
    for label in next(iter(rounds.values()))[0].figures:
        series = {kind: [each.figures[label] for each in rounds[kind]] for kind in rounds}
        row = [label, *(_number(median(each)) for each in series.values())]
        if compared:
            spread = [a / b for a, b in zip(series["klamm"], series["kafka"], strict=True)]
            row.append(_number(median(spread)))
        else:
            [spread] = series.values()
        rows.append([*row, f"{_number(min(spread))} to {_number(max(spread))}"])
    return _table(rows)


def cores_table(rounds: Rounds) -> str:
    rows = [["Cores kept busy"]]
    for kind in rounds:
        rows[0] += [NAMES[kind], "its load generator"]
    for title in next(iter(rounds.values()))[0].cores:
        row = [title]
        for outcomes in rounds.values():
            row.append(f"{median(each.cores[title].broker for each in outcomes):.2f}")
            row.append(f"{median(each.cores[title].generator for each in outcomes):.2f}")
        rows.append(row)
    return _table(rows)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def _table(rows: list[list[str]]) -> str:
    header, *body = rows
    alignment = ["---"] + ["---:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, alignment, *body])
