"""A store that is down, throttles, refuses the key or is damaged loses nothing, and is named."""

import json
import subprocess

import pytest
from cli.command import Klamm
from harness import calls
from harness.calls import create_served_topic, wait_until
from harness.codes import KAFKA_STORAGE_ERROR
from harness.records import batch_of, read_records
from harness.storage_calls import delete_records, start_offset
from harness.wire import Connection
from monitoring.metrics import Scrape

from tiering.seaweed import SECRET, credentials
from tiering.tiers import (
    COLD,
    configure,
    local_start,
    numbered,
    objects,
    patient_fetch,
    values,
    wait_until_cold,
    write,
)


def problems(broker):
    done = Klamm(broker.address).attempt("status", "--json")
    return {each["kind"]: each["summary"] for each in json.loads(done.stdout)["problems"]}


def is_failing(broker, kind):
    return Scrape([broker]).total("klamm_remote_failing", kind=kind) == 1


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("down", "onnection"), ("throttling", "SlowDown"), ("losing replies", "onnection")],
)
def test_writes_go_on_and_nothing_is_dropped(broker, caller, klamm, proxy, fault, cause):
    topic = create_served_topic(caller, "a", 1, COLD)
    write(caller, topic, numbered(20))
    wait_until_cold(caller, topic)
    proxy.fault = fault
    write(caller, topic, numbered(20, 20))
    wait_until(lambda: is_failing(broker, "upload"), "the metric", 60, 0.1)
    assert cause in problems(broker)["bucket-failing"]
    shown = klamm.attempt("storage", "status")
    assert shown.returncode == 3 and cause in shown.stdout.decode()
    assert Scrape([broker]).total("klamm_remote_pending_bytes") > 0

    assert (start_offset(caller, topic), local_start(caller, topic)) == (0, 20)
    assert values(caller, topic, 20) == numbered(20, 20)
    waiting = calls.fetch(caller, topic, 0)
    assert (waiting["error_code"], waiting["records"]) == (0, b"")
    wait_until(lambda: is_failing(broker, "read"), "the metric", 60, 0.1)

    proxy.fault = None
    wait_until_cold(caller, topic)
    assert values(caller, topic) == numbered(40)
    wait_until(lambda: not problems(broker), "the problem to clear", pause=0.1)


def test_a_refused_key(broker, proxy):
    with Connection(broker.port) as caller:
        topic = create_served_topic(caller, "a", 1, COLD)
    broker.kill()
    broker.start(credentials(proxy.port, "wrong-" + SECRET) | {"AWS_SESSION_TOKEN": SECRET})
    with Connection(broker.port) as caller:
        write(caller, topic, numbered(20))
        wait_until(lambda: is_failing(broker, "upload"), "the metric")
        summary = problems(broker)["bucket-failing"]
        assert "403" in summary or "400" in summary
        assert SECRET not in summary + broker.log.read_text()
        assert values(caller, topic) == numbered(20)
    broker.kill()
    with Connection(broker.start(credentials(proxy.port)).port) as caller:
        wait_until_cold(caller, topic)
        assert values(caller, topic) == numbered(20)


def test_a_bucket_that_does_not_exist_is_named(on_s3):
    broker = on_s3({"remote.log.storage.url": "s3://misspelt"})
    wait_until(lambda: "NoSuchBucket" in problems(broker).get("bucket-failing", ""), "the cause")
    with Connection(broker.port) as caller:
        write(caller, create_served_topic(caller, "a", 1, COLD), numbered(20))
    wait_until(lambda: is_failing(broker, "upload"), "an upload to fail")
    assert "NoSuchBucket" in problems(broker)["bucket-failing"]


def test_a_slow_store_is_named(broker, caller, proxy):
    topic = create_served_topic(caller, "a", 1, COLD)
    write(caller, topic, numbered(1))
    wait_until_cold(caller, topic)
    proxy.delay = 14
    write(caller, topic, numbered(1, 1))
    wait_until(lambda: "too slow" in problems(broker).get("bucket-failing", ""), "it", pause=0.2)
    proxy.delay = 0
    wait_until_cold(caller, topic)
    wait_until(lambda: not problems(broker), "the problem to clear", pause=0.1)


def test_stalled_uploads_that_fill_the_disk_refuse_writes_and_drop_nothing(
    small_disk, on_s3, proxy, random
):
    broker = on_s3({"log.dirs": small_disk / "data", "log.dir.min.free.bytes": 300 << 20})
    value = random.randbytes(900_000)
    with Connection(broker.port) as caller:
        topic = create_served_topic(caller, "a", 1, COLD | {"file.delete.delay.ms": "0"})
        proxy.fault = "down"
        while not (code := calls.produce(caller, topic, batch_of(value))["error_code"]):
            pass
        count = calls.end_offset(caller, topic)
        assert code == KAFKA_STORAGE_ERROR and count > 20 and local_start(caller, topic) == 0
        assert "disk-full" in problems(broker)

        # The uploads need no room on the disk, and then make some.
        proxy.fault = None
        wait_until_cold(caller, topic)
        is_taken = lambda: not calls.produce(caller, topic, batch_of(value))["error_code"]  # noqa: E731
        wait_until(is_taken, "room on the disk", 60, 0.1)
        assert values(caller, topic) == [value] * (count + 1)


@pytest.mark.parametrize("damage", ["record", "offset", "index", "cut", "gone"])
def test_a_damaged_object_is_never_served(on_files, directory, damage):
    broker = on_files({"remote.log.upload.interval.ms": 300_000})
    sent = numbered(6, size=100_000)
    with Connection(broker.port) as caller:
        topic = create_served_topic(caller, "a")
        write(caller, topic, sent, per_batch=1)
        configure(caller, topic, COLD)
        wait_until_cold(caller, topic)
        (path,) = objects(directory)
        intact = path.read_bytes()
        # A batch's own CRC does not cover its offset, which is in its first eight bytes.
        fourth = intact.index(bytes(7) + b"\3\0\1")
        place = {"record": fourth + 500, "offset": fourth + 7}.get(damage, len(intact) - 1)
        path.write_bytes(intact[:place] + bytes([intact[place] ^ 4]) + intact[place + 1 :])
        if damage == "cut":
            path.write_bytes(intact[:-1])
        elif damage == "gone":
            path.unlink()

        if damage in ("record", "offset"):
            before = read_records(patient_fetch(caller, topic, 0)["records"])
            assert [each["value"] for each in before] == sent[:3]
        found = patient_fetch(caller, topic, 3)
        assert (found["error_code"], found["records"]) == (KAFKA_STORAGE_ERROR, b"")
        assert path.name in problems(broker)["object-damaged"] and is_failing(broker, "damage")

        path.write_bytes(intact)
        wait_until(lambda: patient_fetch(caller, topic, 3)["records"], "the next download")
        assert values(caller, topic) == sent and not problems(broker)


def test_deleting_damaged_records_clears_the_problem(on_files, directory):
    broker = on_files()
    with Connection(broker.port) as caller:
        topic = create_served_topic(caller, "a", 1, COLD)
        write(caller, topic, numbered(5))
        wait_until_cold(caller, topic)
        objects(directory)[0].unlink()
        assert patient_fetch(caller, topic, 0)["error_code"] == KAFKA_STORAGE_ERROR
        delete_records(caller, topic, 5)
        assert not problems(broker)


@pytest.mark.parametrize("mistake", ["no url", "another url"])
def test_a_broker_that_has_lost_its_bucket_skips_and_deletes_nothing(on_files, tmp_path, mistake):
    broker = on_files()
    with Connection(broker.port) as caller:
        topic = create_served_topic(caller, "a", 1, COLD)
        write(caller, topic, numbered(5))
        wait_until_cold(caller, topic)
    broker.kill()
    right = broker.settings.pop("remote.log.storage.url")
    if mistake == "another url":
        broker.settings["remote.log.storage.url"] = f"file://{tmp_path}/elsewhere"
    with Connection(broker.start().port) as caller:
        write(caller, topic, numbered(5, 5))
        wait_until(lambda: is_failing(broker, "upload"), "the metric")
        assert "remote.log.storage.url" in problems(broker)["bucket-failing"]
        assert patient_fetch(caller, topic, 0)["error_code"] == KAFKA_STORAGE_ERROR
        assert (start_offset(caller, topic), local_start(caller, topic)) == (0, 5)
    broker.kill()
    broker.settings["remote.log.storage.url"] = right
    with Connection(broker.start().port) as caller:
        assert values(caller, topic) == numbered(10)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"remote.log.storage.url": "bucket"}, "expected s3://BUCKET"),
        ({"remote.log.storage.url": "https://host/bucket"}, "expected s3://BUCKET"),
        ({"remote.log.storage.url": "file://relative"}, "file:///DIRECTORY"),
        ({"remote.log.storage.url": f"s3://key:{SECRET}@bucket"}, "the cloud's variables"),
        ({"remote.log.storage.url": "file:///dev/null/a"}, "cannot use remote.log.storage.url"),
        ({"remote.log.storage.system.enable": "true"}, "name a bucket"),
    ],
)
def test_a_bad_setting_stops_the_start(new_broker, settings, cause):
    broker = new_broker(settings)
    broker.write_properties()
    line = [broker.program, "serve", broker.properties]
    done = subprocess.run(line, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and cause in done.stderr and SECRET not in done.stderr
