"""`klamm topic`, and with it what all commands share."""

import subprocess

import pytest
from harness.broker import klamm_binary
from harness.ports import HOST, free_ports

from cli.command import Klamm

pytestmark = pytest.mark.klamm_only


def test_a_topic_is_created_listed_and_described(klamm, witness, name):
    said = klamm.run(
        "topic", "create", name, "--partitions", 3, "--config", "retention.ms=99000000"
    )
    assert said == f"Created topic {name}, with 3 partitions of 1 replica.\n"
    assert (witness.topics()[name], witness.setting(name, "retention.ms")) == (3, "99000000")
    witness.fill(name, 7, partition=1)
    size = klamm.json("topic", "describe", name)["partitions"][1]["size_bytes"]
    assert 7 < size < 1000 and [name, "3", "1", "7", str(size), "B", "ok"] in klamm.table(
        "topic", "list"
    )
    assert [it["records"] for it in klamm.json("topic", "list") if it["name"] == name] == [7]
    assert klamm.table("topic", "describe", name)[2:] == [
        ["PARTITION", "LEADER", "REPLICAS", "ISR", "START", "END", "STABLE", "SIZE"],
        *[
            [index, "1", "1", "1", "0", end, end, str(size * (end == "7")), "B"]
            for index, end in ["00", "17", "20"]
        ],
    ]
    assert klamm.json("topic", "describe", name)["partitions"][1] == {
        "partition": 1,
        "leader": 1,
        "replicas": [1],
        "isr": [1],
        "adding": [],
        "start_offset": 0,
        "end_offset": 7,
        "last_stable_offset": 7,
        "size_bytes": size,
    }
    assert "exists" in klamm.fails("topic", "create", name)
    assert klamm.json("topic", "create", name, "--if-not-exists")["created"] is False


def test_the_offsets_of_a_compacted_topic_are_not_called_records(klamm, witness, name):
    witness.create(name, config={"cleanup.policy": "compact"})
    witness.write(name, [{"key": "same", "value": "v"}] * 50)
    table = klamm.table("topic", "list")
    assert table[0][3] == "OFFSETS" and [name, "1", "1", "50"] in [row[:4] for row in table]
    assert "RECORDS" not in klamm.fails("topic", "delete", name)
    (listed,) = (it for it in klamm.json("topic", "list") if it["name"] == name)
    assert (listed["offsets"], listed["records"]) == (50, None)


def test_internal_topics_are_listed_only_on_request(klamm, witness, name):
    witness.commit(name, witness.create(name), {0: 0})
    assert "__consumer_offsets" not in klamm.run("topic", "list")
    assert "__consumer_offsets" in klamm.run("topic", "list", "--internal")


def test_settings_and_partitions_are_changed(klamm, witness, name):
    witness.create(name, config={"retention.bytes": "5000"})
    change = "--config", "cleanup.policy=compact,delete", "--delete-config", "retention.bytes"
    klamm.run("topic", "alter", name, *change, "--partitions", 2)
    assert (witness.topics()[name], witness.setting(name, "retention.bytes")) == (2, "-1")
    assert klamm.table("topic", "config", name)[1:] == [
        ["cleanup.policy", "compact,delete", "topic"]
    ]
    assert ["retention.bytes", "-1", "default"] in klamm.table("topic", "config", name, "--all")
    assert "retention.ms" in klamm.fails("topic", "alter", name, "--config", "retention.ms=soon")
    assert "cannot add partitions" in klamm.fails("topic", "alter", name, "--partitions", 1)
    assert "required" in klamm.fails("topic", "alter", name, code=2)


def test_deleting_says_what_will_go_and_asks(klamm, witness, name):
    witness.fill(witness.create(name, 2), 12)
    witness.commit("its-readers", name, {0: 1})
    refusal = klamm.fails("topic", "delete", name, input=b"y\n")
    assert "its-readers" in refusal
    assert f"{name} 2 12" in " ".join(refusal.split()) and "--yes" in refusal
    for answer in "", "n":
        code, screen = klamm.at_terminal("topic", "delete", name, answers=[("[y/N]", answer)])
        assert code == 1 and "nothing was changed" in screen
    assert "does not exist" in klamm.fails("topic", "delete", name, "misspelt", "--yes")
    assert name in witness.topics()
    assert klamm.at_terminal("topic", "delete", name, answers=[("[y/N]", "y")])[0] == 0
    assert name not in witness.topics()


def test_truncating_removes_only_what_it_names(klamm, witness, name):
    witness.fill(witness.create(name, 2), 5)
    witness.fill(name, 2, partition=1)
    truncate = "topic", "truncate", name, "--before", -1, "--partition", 0
    assert "deletes up to 4 records" in klamm.fails(*truncate)
    assert len(witness.read(name)) == 7
    assert klamm.json(*truncate, "--yes")["deleted"] == 4
    assert [record.value() for record in witness.read(name)] == [b"4", b"0", b"1"]


def test_no_command_creates_a_topic_by_naming_it(klamm, witness, name):
    for command in ["topic", "describe"], ["topic", "config"], ["consume"], ["produce"]:
        assert klamm.fails(*command, name) == f"error: topic {name} does not exist\n"
    assert name not in witness.topics()


def test_a_dead_address_is_named_or_passed_over(lone):
    dead = f"{HOST}:{free_ports(1)[0]}"
    assert f"cannot reach {dead}" in Klamm(dead, "--timeout", 4).fails("status")
    assert Klamm(f"{dead},{lone.address}").json("topic", "list") is not None
    assert "HOST:PORT" in Klamm("no-port").fails("topic", "list")


def test_bash_completes_commands_and_flags():
    def complete(*words):
        script = f"""source <({klamm_binary()} completion bash)
            COMP_WORDS=(klamm {" ".join(words)}) COMP_CWORD={len(words)}
            _klamm klamm {words[-1]} {words[-2]}; echo "${{COMPREPLY[@]}}" """
        return subprocess.check_output(["bash", "-c", script], text=True).split()

    assert complete("topic", "de") == ["describe", "delete"]
    assert complete("group", "reset", "--dr") == ["--dry-run"]
