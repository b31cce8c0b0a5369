"""Waits for `klamm status` to report the expected problems."""

import json
from collections.abc import Set
from typing import Any

from harness.cluster import wait_for

from cli.command import Klamm


def await_status(klamm: Klamm, code: int, kinds: Set[str]) -> dict[str, Any]:
    """Returns the problems by kind, once they are exactly those."""

    def look() -> list[dict[str, Any]] | None:
        done = klamm.attempt("status", "--json")
        problems = {it["kind"]: it for it in json.loads(done.stdout or "{}").get("problems", [])}
        print(done.returncode, list(problems), done.stderr)
        return [problems] if (done.returncode, set(problems)) == (code, kinds) else None

    return wait_for(look, f"the problems {kinds}", 120)[0]


def problems_of(klamm: Klamm, text: str = "") -> dict[str, Any]:
    """Those with that text in their summary, by kind. It fails if the command does."""
    problems = json.loads(klamm.attempt("status", "--json").stdout)["problems"]
    return {it["kind"]: it for it in problems if text in it["summary"]}


def await_problem(klamm: Klamm, kind: str, text: str = "") -> Any:
    return wait_for(lambda: problems_of(klamm, text).get(kind), f"the problem {kind}", 120)


def await_mended(klamm: Klamm, kind: str) -> None:
    wait_for(lambda: kind not in problems_of(klamm), f"the end of the problem {kind}", 120)
