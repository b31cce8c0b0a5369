"""The tests of franz-go's `kgo`. The module of `kadm` ships none that uses a broker."""

import re

from upstream.suite import Outcome, Outcomes, Run, Suite, prepare

RELEASE = "v1.22.4"
# Its own default of 500,000 is too slow for three JVMs on two cores.
RECORDS = 50_000
USES_A_BROKER = re.compile(r"newTestClient\(|tmpTopic\w*\(|adm\(\)")
WORDS: dict[str, Outcome] = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}


def play(run: Run) -> Outcomes:
    built = prepare("franz-go", RELEASE)
    package = built / "pkg/kgo"
    sources = "".join(file.read_text() for file in sorted(package.glob("*_test.go")))
    functions = re.findall(r"^func (Test\w+)\((.*?)^}", sources, re.MULTILINE | re.DOTALL)
    names = [
        name for name, body in functions if USES_A_BROKER.search(body) and re.search(run.only, name)
    ]
    command = [
        built / "kgo.test",
        "-test.v",
        "-test.parallel=4",
        f"-test.run=^({'|'.join(names)})$",
    ]
    # Its consumers on the KIP-848 protocol expect prompt rebalances.
    brisk = {f"group.consumer.{each}heartbeat.interval.ms": 500 for each in ("", "min.")}
    with run.cluster(brisk) as cluster:
        env = {"KGO_SEEDS": cluster.address, "KGO_TEST_RECORDS": str(RECORDS)}
        printed = run.execute("tests", command, package, env, seconds=1800)

    started = [*names, *re.findall(r"^=== RUN +(\S+)", printed, re.MULTILINE)]
    ended = re.findall(r"^ *--- (PASS|FAIL|SKIP): (\S+)", printed, re.MULTILINE)
    outcomes: Outcomes = dict.fromkeys(started, "failed")
    return outcomes | {name: WORDS[word] for word, name in ended}


SUITES = {"franz-go": Suite(f"franz-go {RELEASE[1:]}, `kgo`", play)}
