"""The settings that say where data goes, and whether it is removed."""

import shutil

import pytest
from harness import calls
from harness.records import batch_of
from harness.storage_calls import log_dirs, placement
from harness.wire import Connection
from lifecycle.log import Log, keyed
from lifecycle.settings import BRIEF_RETENTION, EAGER, OLD, brisk
from recovery.tools import refusal_to_serve, storage


def test_the_metadata_directory_gets_no_partitions(new_broker, tmp_path):
    broker = new_broker({"metadata.log.dir": tmp_path / "metadata"}).start()
    with Connection(broker.port) as connection:
        calls.create_served_topic(connection, "topic", 4)
        assert list(log_dirs(connection)) == [broker.data]
        assert placement(connection, "topic") == dict.fromkeys(range(4), broker.data)
    own_log = {"klamm": "raft", "kafka": "__cluster_metadata-0"}[broker.kind]
    assert (tmp_path / "metadata" / own_log).exists() and not (broker.data / own_log).exists()


@pytest.mark.klamm_only
def test_the_metadata_directory_is_backed_up_and_restored(new_broker, tmp_path):
    metadata = tmp_path / "metadata"
    broker = new_broker({"metadata.log.dir": metadata}).start()
    with Connection(broker.port) as connection:
        topic = calls.create_served_topic(connection, "topic")
        calls.produce(connection, topic, batch_of(b"kept"))
    storage(broker, "backup", "--to", tmp_path / "backup")
    broker.kill()
    for directory in metadata, broker.data:
        shutil.rmtree(directory)
    storage(broker, "restore", "--from", tmp_path / "backup")
    for _ in range(2):
        with Connection(broker.start().port) as connection:
            calls.wait_until(lambda: calls.is_served(connection, "topic"), "the topic")
            assert calls.stored_values(connection, topic) == [b"kept"]
        assert broker.stop() == 0
    assert not (metadata / "restored").exists()

    del broker.settings["metadata.log.dir"]
    assert "missing from log.dirs and metadata.log.dir" in refusal_to_serve(broker)


@pytest.mark.klamm_only
def test_metadata_that_lies_elsewhere_stops_the_start(new_broker, tmp_path):
    broker = new_broker().start()
    broker.stop()
    broker.settings["metadata.log.dir"] = tmp_path / "metadata"
    assert f"set metadata.log.dir={broker.data}" in refusal_to_serve(broker)
    broker.settings["metadata.log.dir"] = broker.data
    broker.start()


def test_a_cordoned_directory_gets_no_new_replicas(new_broker, tmp_path):
    cordoned, other = tmp_path / "a", tmp_path / "b"
    broker = new_broker({"log.dirs": f"{cordoned},{other}", "cordoned.log.dirs": cordoned})
    with Connection(broker.start().port) as connection:
        calls.create_served_topic(connection, "topic", 4)
        assert placement(connection, "topic") == dict.fromkeys(range(4), other)


def test_without_the_cleaner_compacted_topics_keep_every_record(kind, new_broker):
    broker = new_broker(brisk(kind) | {"log.cleaner.enable": "false"}).start()
    both = BRIEF_RETENTION | EAGER | {"cleanup.policy": "compact,delete"}
    kept = [Log.create(broker, settings) for settings in (EAGER, both)]
    witness = Log.create(broker, BRIEF_RETENTION)
    # Each round outlasts `segment.ms` and several passes of retention and of the cleaner.
    for _ in range(3):
        for log in *kept, witness:
            log.write([keyed("same", age_ms=OLD)])
        witness.wait_for_start(witness.end())
    for log in kept:
        log.assert_holds_all_from(0)

    broker.stop()
    broker.settings["log.cleaner.enable"] = "true"
    broker.start()
    kept[1].wait_until_served()
    kept[1].wait_for_start(kept[1].end())
