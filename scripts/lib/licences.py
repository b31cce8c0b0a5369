"""Reads `cargo metadata`, checks the licences of what klamm links, and prints their notices."""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from license_expression import AND, OR, Licensing

# MPL asks that changes to its own files be published, and we make none. The rest want a notice.
PERMITTED = {
    "0BSD",
    "Apache-2.0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "ISC",
    "MIT",
    "MIT-0",
    "MPL-2.0+",
    "Unicode-3.0",
    "Zlib",
}
NOTICE = re.compile("LICEN[CS]E|COPYING|NOTICE", re.IGNORECASE)

Crate = dict[str, Any]


def is_permitted(expression: str) -> bool:
    def holds(term: Any) -> bool:
        if isinstance(term, OR | AND):
            return (any if isinstance(term, OR) else all)(map(holds, term.args))
        return str(term) in PERMITTED

    # Cargo once wrote a choice with a slash.
    return holds(Licensing().parse(expression.replace("/", " OR ")))


def linked(metadata: dict[str, Any]) -> list[Crate]:
    """Without what only tests and build scripts need."""
    nodes = {node["id"]: node["deps"] for node in metadata["resolve"]["nodes"]}
    found, waiting = set(), [metadata["resolve"]["root"]]
    while waiting:
        for edge in nodes[waiting.pop()]:
            if edge["pkg"] not in found and any(not each["kind"] for each in edge["dep_kinds"]):
                found.add(edge["pkg"])
                waiting.append(edge["pkg"])
    return [crate for crate in metadata["packages"] if crate["id"] in found]


def notices(crate: Crate) -> set[str]:
    """Its own, and those of a C library inside it."""
    home = Path(crate["manifest_path"]).parent
    patterns = ["*", "*/*", "*/lib/*"] if crate["links"] else ["*"]
    files = (file for pattern in patterns for file in home.glob(pattern) if file.is_file())
    texts = {file.read_text(errors="replace").strip() for file in files if NOTICE.match(file.name)}
    # RocksDB and zstd offer the GPL as a second choice, and lz4 has it for its programs.
    return {text for text in texts if not text.startswith("GNU GENERAL PUBLIC LICENSE")}


def main() -> None:
    crates = linked(json.load(sys.stdin))
    lines = {it["id"]: f"{it['name']} {it['version']}: {it['license']}" for it in crates}
    if refused := [lines[it["id"]] for it in crates if not is_permitted(it["license"] or "none")]:
        sys.exit("\n  ".join(["These licences are not permitted:", *refused]))
    holders = defaultdict(list)
    for crate in crates:
        for text in sorted(notices(crate)):
            holders[text].append(crate["name"])
    print(
        "klamm is built from these crates, whose source is on crates.io:",
        "",
        *lines.values(),
        sep="\n",
    )
    for text, names in holders.items():
        print(f"\n{'=' * 80}\n{', '.join(names)}\n\n{text}")


if __name__ == "__main__":
    main()
