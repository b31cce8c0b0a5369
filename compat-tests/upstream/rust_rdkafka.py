"""rust-rdkafka's `tests/`. They expect a lone broker with the id 1."""

import json
import re
import subprocess

from upstream import librdkafka
from upstream.suite import KAFKA_RELEASE, Outcome, Outcomes, Run, Suite, prepare

RELEASE = "0.40.0"
WORDS: dict[str, Outcome] = {"ok": "passed", "ignored": "skipped"}


def play(run: Run) -> Outcomes:
    library = librdkafka.built()
    built = prepare("rust-rdkafka", RELEASE, LIBRDKAFKA=str(library))
    artifacts = map(json.loads, (built / "artifacts.json").read_text().splitlines())
    programs = {it["target"]["name"]: it["executable"] for it in artifacts if it.get("executable")}
    outcomes: Outcomes = {}
    with run.cluster({}, nodes=1) as broker:
        env = {
            "BROKERS": broker.address,
            "KAFKA_VERSION": KAFKA_RELEASE,
            "LD_LIBRARY_PATH": str(library / "lib"),
        }
        for file, program in sorted(programs.items()):
            listed = subprocess.check_output([program, "--list"], env=env, text=True)
            names = re.findall(r"^(\S+): test$", listed, re.MULTILINE)
            if names := [name for name in names if re.search(run.only, f"{file}::{name}")]:
                command = [program, "--test-threads=8", "--exact", *names]
                printed = run.execute(file, command, built, env, seconds=600)
                words = dict(re.findall(r"^test (\S+) .*?\.\.\. (\w+)", printed, re.MULTILINE))
                outcomes |= {
                    f"{file}::{it}": WORDS.get(words.get(it, ""), "failed") for it in names
                }
    return outcomes


SUITES = {"rust-rdkafka": Suite(f"rust-rdkafka {RELEASE}", play)}
