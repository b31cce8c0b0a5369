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
