"""`klamm produce` and `klamm consume`."""

import base64
import os
import pty
import subprocess
import time

import pytest
from confluent_kafka.cimpl import NewPartitions

from cli.command import read_screen

pytestmark = pytest.mark.klamm_only

# A title, a clipboard write, an 8-bit CSI, a carriage return and a turn of direction.
HOSTILE = "\x1b]0;title\x07\x1b]52;c;aGk=\x07\x9b2J\r\u202eend"


def contents(records):
    return [(record.key(), record.value(), record.headers()) for record in records]


def test_lines_become_records_byte_for_byte(klamm, witness, name):
    witness.create(name)
    said = klamm.run(
        "produce", name, "-k", "k", "-H", "a=1", "-H", "a=", input=b"one\n\n\xff\r\nend"
    )
    assert said == f"Wrote 4 records to topic {name}.\n"
    values = [b"one", b"", b"\xff\r", b"end"]
    assert contents(witness.read(name)) == [(b"k", it, [("a", b"1"), ("a", b"")]) for it in values]
    assert klamm.attempt("consume", name).stdout == b"one\n\n\xff\r\nend\n"
    klamm.run("produce", name, "--input", "whole", input=b"two\nlines\n")
    assert witness.read(name)[4].value() == b"two\nlines\n"


def test_a_key_goes_where_javas_partitioner_sends_it(klamm, witness, name):
    keys = ["k" * length + str(length) for length in range(40)]
    ours, theirs = witness.create(name, 7), witness.create(f"{name}.java", 7)
    lines = "".join(f"{key}::a::b\n" for key in keys)
    klamm.run("produce", ours, "--key-separator", "::", input=lines.encode())
    witness.write(
        theirs, [{"key": key, "value": "a::b"} for key in keys], {"partitioner": "murmur2"}
    )
    placed = [
        {(it.key(), it.value(), it.partition()) for it in witness.read(t)} for t in (ours, theirs)
    ]
    assert placed[0] == placed[1] and len(placed[0]) == 40


def test_json_copies_a_topic_exactly(klamm, witness, name):
    source, copy = witness.create(name), witness.create(f"{name}.copy")
    headers = [("h", b"\x00\xfe"), ("empty", None)]
    records = [{"key": b"\xff", "value": None}, {"value": HOSTILE, "headers": headers}]
    witness.write(source, records)
    assert klamm.records(source)[0]["key"] == {"base64": base64.b64encode(b"\xff").decode()}
    klamm.run(
        "produce", copy, "--input", "json", input=klamm.attempt("consume", source, "--json").stdout
    )
    assert contents(witness.read(copy)) == contents(witness.read(source))


def test_a_copy_keeps_each_records_partition_and_time(klamm, witness, name):
    def places(topic):
        return [(it.partition(), it.timestamp(), it.value()) for it in witness.read(topic)]

    source, copy = witness.create(name, 3), witness.create(f"{name}.copy", 3)
    recent = int(time.time() - 3600) * 1000
    records = [
        {"key": "k", "value": str(n), "partition": n % 3, "timestamp": recent - n} for n in range(9)
    ]
    witness.write(source, records)
    lines = klamm.attempt("consume", source, "--json").stdout
    klamm.run("produce", copy, "--input", "json", input=lines)
    assert places(copy) == places(source)

    # With another number of partitions, a key must go where a producer would send it.
    for count in 2, 5:
        other = witness.create(f"{name}.{count}", count)
        witness.write(other, [{"key": "k", "value": "java"}], {"partitioner": "murmur2"})
        done = klamm.attempt("produce", other, "--input", "json", input=lines)
        assert done.returncode == 0 and b"placed anew" in done.stderr
        partitions = [it.partition() for it in witness.read(other)]
        assert partitions == partitions[:1] * 10


def test_bad_input_says_how_far_it_got(klamm, witness, name):
    witness.create(name, config={"max.message.bytes": "1000"})
    error = klamm.fails("produce", name, "--input", "json", input=b'{"value":"a"}\n{"vaule":"b"}\n')
    assert "after 1 record: cannot read line 2: missing field `value`" in error
    assert "separator" in klamm.fails("produce", name, "--key-separator", ":", input=b"none\n")
    assert "max.message.bytes" in klamm.fails("produce", name, input=b"x" * 2000)
    assert "no partition 1" in klamm.fails("produce", name, "--partition", 1, input=b"x")
    assert [record.value() for record in witness.read(name)] == [b"a"]


def test_megabytes_come_back_whole_and_a_closed_pipe_is_no_error(klamm, witness, name):
    text = b"".join(b"%07d %s\n" % (n, b"x" * 300) for n in range(20_000))
    klamm.run("produce", witness.create(name), input=text)
    assert klamm.attempt("consume", name).stdout == text
    with subprocess.Popen(klamm.line(["consume", name]), stdout=subprocess.PIPE) as reader:
        reader.stdout.readline()
        reader.stdout.close()
    assert reader.returncode == 0


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_reading_begins_at_each_kind_of_position(klamm, witness, name, codec):
    now = int(time.time())
    records = [
        {"value": f"{n}" * 99, "timestamp": (now - (10 - n) * 3600) * 1000} for n in range(10)
    ]
    witness.write(witness.create(name), records, {"compression.type": codec, "linger.ms": 100})
    moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now - 2 * 3600))
    for flags, expected in [
        (["--from", 4, "--limit", 2], [4, 5]),
        (["--from", -3], [7, 8, 9]),
        (["--from", "90m"], [9]),
        (["--from", moment], [8, 9]),
        (["--from", "1s"], []),
        (["--from", 99], []),
    ]:
        assert klamm.run("consume", name, *flags).split() == [f"{n}" * 99 for n in expected]


def test_only_committed_records_are_read_unless_asked(klamm, witness, name):
    witness.create(name)
    producer = witness.producer({"transactional.id": name})
    producer.init_transactions(60)
    ends = producer.abort_transaction, producer.commit_transaction, lambda _: None
    for value, end in zip(["aborted", "committed", "open"], ends, strict=True):
        producer.begin_transaction()
        producer.produce(name, value)
        assert producer.flush(60) == 0
        end(60)
    assert klamm.run("consume", name).split() == ["committed"]
    assert klamm.run("consume", name, "--uncommitted").split() == ["aborted", "committed", "open"]
    producer.abort_transaction(60)


def test_what_an_open_transaction_holds_back_is_named(klamm, witness, name):
    witness.fill(witness.create(name), 1)
    producer = witness.open_transaction(name, "open")
    witness.write(name, [{"value": "behind"}])
    held = b"holds back offsets 1 to 2 of partition 0"
    done = klamm.attempt("consume", name)
    assert (done.returncode, done.stdout) == (0, b"0\n") and held in done.stderr
    assert klamm.attempt("consume", name, "--uncommitted").stderr == b""
    producer.commit_transaction(60)
    assert klamm.run("consume", name, "--follow", "-n", 3).split() == ["0", "open", "behind"]
    assert klamm.attempt("consume", name).stderr == b""


def test_a_follower_reads_new_partitions_and_says_what_it_waits_for(klamm, witness, name):
    witness.fill(witness.create(name), 1)
    producer = witness.open_transaction(name, "open")
    follow = ["timeout", "60", *klamm.line(["consume", name, "--follow", "--limit", 3])]
    with subprocess.Popen(follow, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as reader:
        assert reader.stdout.readline() == b"0\n"
        witness.admin.create_partitions([NewPartitions(name, 2)])[name].result()
        klamm.run("produce", name, "--partition", 1, input=b"new")
        assert reader.stdout.readline() == b"new\n"
        assert b"Waiting for an open transaction" in reader.stderr.readline()
        producer.commit_transaction(60)
        assert reader.stdout.readline() == b"open\n"


def test_a_reader_that_deletion_overtakes_says_so(klamm, witness, name):
    count = 30
    klamm.run("produce", witness.create(name), input=(b"x" * 200_000 + b"\n") * count)
    consume = klamm.line(["consume", name])
    with subprocess.Popen(consume, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as reader:
        # The full pipe now stops it within its first fetch.
        reader.stdout.readline()
        witness.delete_records(name, 0, before=count - 1)
        _, said = reader.communicate()
    assert b"to 28 of partition 0 were deleted before they could be read" in said


def test_a_follower_gets_each_line_of_a_slow_pipe_at_once(klamm, witness, name):
    witness.create(name, 3)
    follow = klamm.line(["consume", name, "--follow", "--limit", 3])
    with (
        subprocess.Popen(follow, stdout=subprocess.PIPE) as reader,
        subprocess.Popen(klamm.line(["produce", name]), stdin=subprocess.PIPE) as writer,
    ):
        for line in b"a\n", b"b\n", b"c\n":
            writer.stdin.write(line)
            writer.stdin.flush()
            assert reader.stdout.readline() == line
    assert (reader.returncode, writer.returncode) == (0, 0)


def test_long_work_shows_progress_on_a_terminal(klamm, witness, name):
    ours, theirs = pty.openpty()
    line = klamm.line(["produce", witness.create(name)])
    with subprocess.Popen(line, stdin=subprocess.PIPE, stderr=theirs) as writer:
        for count in 1, 2:
            time.sleep(0.3)  # Longer than the pause between two redraws.
            writer.stdin.write(b"x\n")
            writer.stdin.flush()
            klamm.run("consume", name, "--follow", "--limit", count)
    os.close(theirs)
    screen = b"".join(iter(lambda: read_screen(ours), b""))
    os.close(ours)
    assert b"\r2 records\x1b[K" in screen and screen.endswith(b"\r\x1b[K")


def test_nothing_that_a_user_wrote_drives_the_terminal(klamm, witness, name):
    witness.write(
        witness.create(name), [{"key": HOSTILE, "value": HOSTILE, "headers": {HOSTILE: HOSTILE}}]
    )
    witness.commit(HOSTILE, name, {0: 0})
    for command in [
        ["consume", name],
        ["consume", name, "--table"],
        ["consume", name, "--json"],
        ["group", "list"],
        ["group", "list", "--json"],
        ["group", "describe", HOSTILE],
        ["group", "describe", HOSTILE + "?"],
        ["group", "reset", HOSTILE, "--to", "latest", "--dry-run"],
    ]:
        _, screen = klamm.at_terminal(*command)
        assert "]0;title" in screen and screen.replace("\n", "").isprintable(), (command, screen)
    assert "\x1b" not in klamm.fails("group", "delete", HOSTILE)
    assert klamm.records(name)[0]["value"] == HOSTILE


def test_consuming_by_key_up_to_a_position_and_from_several_topics(klamm, witness, name):
    other = witness.create(f"{name}.other")
    witness.write(
        witness.create(name),
        [{"key": key, "value": str(n)} for n, key in enumerate(["a", "ab", None, "a"])],
    )
    witness.write(other, [{"key": "a", "value": "elsewhere"}])
    assert klamm.run("consume", name, "--key", "a").split() == ["0", "3"]
    assert klamm.run("consume", name, "--from", 1, "--until", 3).split() == ["1", "2"]
    assert klamm.run("consume", name, "--until", -3).split() == ["0"]
    assert klamm.run("consume", name, "--from", 3, "--until", 1) == ""
    both = [(it["topic"], it["value"]) for it in klamm.records(name, other, name, "--key", "a")]
    assert both == [(name, "0"), (name, "3"), (other, "elsewhere")]
    assert len(klamm.run("consume", name, other, "--follow", "-n", 5).split()) == 5


def test_consuming_by_group_commits_what_was_printed(klamm, witness, name):
    witness.fill(witness.create(name), 6)
    read = "consume", name, "--group", name
    assert "does not exist" in klamm.fails(*read, "--peek")
    assert klamm.run(*read, "--from", 1, "-n", 2).split() == ["1", "2"]
    assert klamm.run(*read, "--peek").split() == ["3", "4", "5"]
    with open("/dev/full", "w") as full:
        assert subprocess.run(klamm.line(read), stdout=full).returncode == 1
    assert witness.committed(name) == {(name, 0): 3}

    member = witness.consumer(name)
    member.subscribe([name])
    assert member.poll(60).offset() == 3
    assert "has members" in klamm.fails(*read)
    assert klamm.run(*read, "--peek", "-n", 1) == "3\n"
    member.close()
    assert [klamm.run(*read).split() for _ in range(2)] == [["3", "4", "5"], []]


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_producing_with_compression(klamm, witness, name, codec):
    klamm.run("produce", witness.create(name), "-z", codec, input=b"a long line, again\n" * 5000)
    assert [it.value() for it in witness.read(name)] == [b"a long line, again"] * 5000
    assert klamm.json("topic", "describe", name)["partitions"][0]["size_bytes"] < 60_000


@pytest.mark.parametrize("limit", [5000, 1 << 20])
def test_a_large_input_keeps_its_order_and_fits_the_topic(klamm, witness, name, limit):
    witness.create(name, config={"max.message.bytes": str(limit)})
    lines = "".join(f"{n:0999}\n" for n in range(limit // 50))
    klamm.run("produce", name, input=lines.encode())
    assert klamm.run("consume", name) == lines


def test_nothing_is_stored_after_a_refused_record(klamm, witness, name):
    witness.create(name, config={"max.message.bytes": "5000"})
    good = b"%0999d\n" % 0 * 50
    assert "stopped after 50 records" in klamm.fails(
        "produce", name, input=good + bytes(6000) + b"\n" + good
    )
    assert len(witness.read(name)) == 50
