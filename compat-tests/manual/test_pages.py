"""The commands of each page, with no more around them than the page asks of its reader."""

import re
import sys

import pytest
from harness.broker import ROOT
from monitoring.prometheus import program

from manual.reader import blocks, commands

pytestmark = pytest.mark.klamm_only

SERVE = "begin 'klamm serve'"
ORDERS = "klamm topic create orders && echo first | klamm produce orders"
PAGES = ["README.md", "CONTRIBUTING.md", *(f"docs/{it.name}" for it in ROOT.glob("docs/*.md"))]
RUN_ELSEWHERE = {
    "docs/install.md": "test_install.py and test_deploy.py, short of Docker and systemd",
    "docs/security.md": "test_security.py",
    "docs/tiered-storage.md": "tiering/test_manual.py",
    **dict.fromkeys(["CONTRIBUTING.md", "docs/chaos.md", "docs/testing.md"], "they run the tests"),
}


def test_every_page_with_commands_has_a_test():
    tested = {f"docs/{name[5:]}.md" for name in globals() if name.startswith("test_")}
    assert {page for page in PAGES if blocks(page)} - tested == {"README.md", *RUN_ELSEWHERE}


@pytest.mark.parametrize("page", sorted(PAGES))
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"`[^`\n]+`", "", (ROOT / page).read_text())
    for path, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists()
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in headings]


def test_the_quick_start(reader):
    reader.follow_quick_start()


def test_operations(reader):
    (reader.home / "server.properties").write_text("num.network.threads=3\nlog.dirs=from-file\n")
    [block] = blocks("docs/operations.md")
    reader.run(*(f"begin '{each}'; end" for each in commands(block.replace("/var/lib/", ""))))
    stores = {each.parent.name for each in reader.home.glob("*/db")}
    assert stores == {"klamm-data", "from-file", "klamm"}


def test_cli(reader):
    printed = reader.run(
        SERVE, "klamm topic create copies", *blocks("docs/cli.md"), "klamm consume copies --table"
    )
    assert len(re.findall("alice +- +first order", printed)) == 2


def test_configuration(reader):
    changes = blocks("docs/configuration.md")[1:]
    shown = "klamm topic config orders", "klamm topic create new", "klamm topic config new --all"
    printed = reader.run(SERVE, ORDERS, *changes, *shown)
    assert len(re.findall(r"^retention\.ms +86400000", printed, re.MULTILINE)) == 2


def test_queues(reader):
    printed = reader.run(SERVE, *blocks("docs/queues.md"), "klamm group config workers")
    assert re.search(r"^errors\.deadletterqueue\.topic\.name +dlq\.jobs", printed, re.MULTILINE)


def test_schemas(reader):
    printed = reader.run(SERVE, *blocks("docs/schemas.md")).splitlines()
    assert '{"id":7}' in printed and '+      "name": "note",' in printed and printed[-1] == "[1,2]"
    assert any("at note, the writer lacks this field" in line for line in printed)


def test_migration(reader):
    """transactions/test_migration.py runs the page's last block."""
    *steps, _mirror_maker = blocks("docs/migration.md")
    kafka = f"{ROOT}/scripts/kafka"
    printed = reader.run(
        f"begin '{kafka} start' 'Kafka is ready'",
        f"({ORDERS.replace('orders', 'orders -b 127.0.0.1:19092')})",
        SERVE,
        *(block.replace("kafka.example:9092", "127.0.0.1:19092") for block in steps),
        "echo second | klamm produce orders && klamm consume orders --table",
    )
    assert re.search(r"^ +0 +0 .* first\n +0 +1 .* second$", printed, re.MULTILINE)


def test_mirrors(reader):
    east = "begin 'klamm serve --override log.dirs=east'"
    listeners = "listeners=PLAINTEXT://127.0.0.1:9192"
    west = f"begin 'klamm serve --override log.dirs=west --override {listeners}'"
    stand_by, take_over, turn_around = blocks("docs/mirrors.md")
    printed = reader.run(
        *(west, east, ORDERS, stand_by, "end", take_over),
        "echo second | klamm produce orders -b 127.0.0.1:9192",
        *(east, turn_around, "klamm consume orders"),
    )
    assert printed.splitlines()[-2:] == ["first", "second"]


def test_embedding(reader):
    [block] = blocks("docs/embedding.md")
    assert "hello" in reader.run(block).splitlines()


def test_cluster(reader):
    [start], maintenance = map(commands, blocks("docs/cluster.md"))
    [line] = re.findall("`(bootstrap.servers=.*?)`", (ROOT / "docs/cluster.md").read_text())
    printed = reader.run(
        f"begin '{start}' '^{line}$'", ORDERS, *maintenance, "klamm consume orders", "end"
    )
    assert "first" in printed.splitlines() and re.search(r"^ +0 +2,3 +2,3,1$", printed, re.M)


def test_monitoring(reader):
    (reader.home / "grafana").symlink_to(ROOT / "grafana")
    scraping, subscribing = blocks("docs/monitoring.md")
    cluster, prometheus, _grafana = commands(scraping)
    ask = "curl -sg '127.0.0.1:9090/api/v1/query?query=sum(up)'"
    reader.run(
        f"PATH={program('prometheus', 'prometheus').parent}:$PATH",
        f"begin '{cluster}' ^bootstrap",
        subscribing,
        f"begin '{prometheus}' 'Server is ready'",
        f"until [[ $({ask}) = *'\"3\"'* ]]; do sleep 0.5; done",
    )


def test_balancing(reader):
    voters = "1@127.0.0.1:9093,2@127.0.0.1:9096,3@127.0.0.1:9099"
    fourth = "node.id=4", "process.roles=broker", f"controller.quorum.voters={voters}"
    fourth += "listeners=PLAINTEXT://127.0.0.1:9101", "http.listener="
    moves, switch = blocks("docs/balancing.md")
    *draining, removal = commands(moves)
    printed = reader.run(
        "begin 'klamm cluster' ^bootstrap",
        f"begin 'klamm serve {' '.join(f'--override {each}' for each in fourth)}'",
        "klamm topic create orders --partitions 8",
        *draining,
        "end",
        f"{removal} --yes",
        switch,
        "echo afterwards && klamm balance",
    )
    assert re.findall(r"^ *(\d) ", printed.partition("afterwards")[2], re.M) == ["1", "2", "3"]


def test_recovery(reader):
    (reader.home / "server.properties").write_text("log.dirs=data\n")
    overview, one_topic = (it.replace("/backups/", "") for it in blocks("docs/recovery.md")[:2])
    listed = commands(overview)
    # The last one needs a lost quorum, as recovery/test_lost_quorum.py makes.
    *keeping, restoring, dumping, _recovering = listed
    serve = "begin 'klamm serve server.properties'"
    printed = reader.run(
        *(serve, ORDERS, "end", *keeping),
        *("rm -r data", restoring, dumping, serve, one_topic),
        "klamm consume orders && klamm consume orders-restored",
    )
    assert '"value":"first"' in printed and printed.splitlines()[-2:] == ["first"] * 2


def test_transactions(reader):
    """The last command needs a transaction that hangs, as cli/test_incidents.py makes."""
    *looking, abort, _abort_hanging = commands(*blocks("docs/transactions.md"))
    # The producer exits without ending its transaction, whose id is its topic's name.
    leaving = (
        "from cli.witness import Witness; Witness('127.0.0.1:9092').open_transaction('ID', 'v')"
    )
    writing = f'PYTHONPATH={ROOT}/compat-tests {sys.executable} -c "{leaving}"'
    printed = reader.run(SERVE, ORDERS, writing, *looking, f"{abort} --yes")
    assert re.search(r"^ID .*Ongoing.*ID-0\nAborted", printed, re.M)


def test_troubleshooting(reader):
    joining = "klamm group reset shop --topic orders --to earliest --yes"
    printed = reader.run(SERVE, ORDERS, joining, *blocks("docs/troubleshooting.md"))
    assert re.search(r"^ANONYMOUS +klamm-cli +127.0.0.1 +orders ", printed, re.M)
    assert (reader.home / "skipped-record").read_text() == "first\n"


@pytest.mark.parametrize(
    "page", sorted(set(PAGES) - {"docs/migration.md", *RUN_ELSEWHERE} | {"docs/security.md"})
)
def test_no_command_needs_a_java_tool(page):
    fenced = re.findall(r"^```\w*\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    assert not re.search(r"kafka-[\w-]+\.sh|scripts/kafka", "".join(fenced))
