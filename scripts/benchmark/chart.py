"""klamm's lead over Kafka as an SVG bar chart, on a logarithmic scale."""

from collections.abc import Iterator
from html import escape
from math import log
from statistics import median

from benchmark.targets import Standing

TICKS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100)
LEFT, RIGHT, WIDTH = 420, 900, 960
TOP, ROW = 56, 22
COLOURS = {"met": "#2f7fc1", "missed": "#e0a030", "lost": "#c8442f"}
LEGEND = "Bar: median. Line: range of the rounds. Diamond: target, which blue bars meet."


def chart(standings: list[Standing]) -> str:
    bottom = TOP + ROW * len(standings)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 28}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="12" y="22" font-weight="bold">How many times better klamm is than Kafka</text>',
        f'<text x="12" y="41" fill="#555">{LEGEND}</text>',
    ]
    for tick in TICKS:
        stroke = "#222" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{_x(tick)} {TOP}V{bottom}" stroke="{stroke}"/>')
        parts.append(f'<text x="{_x(tick)}" y="{bottom + 17}" text-anchor="middle">{tick}</text>')
    for number, standing in enumerate(standings):
        parts.extend(_row(standing, TOP + ROW * number + ROW // 2))
    return "\n".join([*parts, "</svg>\n"])


def _row(standing: Standing, y: int) -> Iterator[str]:
    lead = standing.lead(median(standing.ratios))
    leads = [standing.lead(ratio) for ratio in standing.ratios]
    name, colour = standing.label.rpartition(" (")[0], COLOURS[standing.verdict]
    yield f'<text x="{LEFT - 10}" y="{y + 4}" text-anchor="end">{escape(name)}</text>'
    yield f'<path d="M{_x(1)} {y}H{_x(lead)}" stroke="{colour}" stroke-width="14"/>'
    yield f'<path d="M{_x(min(leads))} {y}H{_x(max(leads))}" stroke="#222"/>'
    target = _x(standing.lead(standing.target))
    yield f'<path d="M{target} {y - 5}l4 5l-4 5l-4-5z" fill="white" stroke="#222"/>'
    yield f'<text x="{WIDTH - 12}" y="{y + 4}" text-anchor="end">{lead:.3g}</text>'


def _x(lead: float) -> int:
    share = log(lead / TICKS[0]) / log(TICKS[-1] / TICKS[0])
    return round(LEFT + (RIGHT - LEFT) * min(max(share, 0), 1))
