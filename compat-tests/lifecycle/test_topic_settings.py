"""A topic setting is honoured, described as having no effect, or refused with a reason."""

import pytest
from harness.admin_calls import SET, TOPIC, config_changes, configs
from harness.calls import new_topic
from harness.codes import INVALID_CONFIG

from lifecycle.log import keyed

MEANINGLESS = {
    "compression.lz4.level": "1",
    "index.interval.bytes": "1",
    "preallocate": "true",
    "segment.index.bytes": "1024",
}


@pytest.mark.parametrize(("codec", "levels"), [("gzip", (1, 9)), ("zstd", (-5, 15))])
def test_a_higher_level_compresses_better(new_log, random, codec, levels):
    words = [random.randbytes(4).hex().encode() for _ in range(8)]
    # The long repeats hide among short ones, which a hasty search settles for.
    lines = [b" ".join(random.choices(words, k=12)) for _ in range(100)]
    text = b"\n".join(random.choices(lines, k=2000))
    sizes = []
    for level in levels:
        log = new_log({"compression.type": codec, f"compression.{codec}.level": str(level)})
        log.write([keyed("key", text)])
        log.assert_holds_all_from(0)
        sizes.append(log.size())
    assert sizes[1] < sizes[0] * 0.95


def test_settings_that_tune_kafkas_files_are_kept(kind, new_log):
    created, changed = new_log(MEANINGLESS), new_log()
    for setting, value in MEANINGLESS.items():
        changed.configure(setting, value)
    for log in created, changed:
        log.write([keyed("key")])
        log.assert_holds_all_from(0)
        with log.connect() as connection:
            topic = {"resource_type": TOPIC, "resource_name": log.topic.name}
            resources = [topic | {"configuration_keys": list(MEANINGLESS)}]
            reply = connection.call(
                "DescribeConfigs", 4, resources=resources, include_documentation=True
            )
        described = reply["results"][0]["configs"]
        assert {each["name"]: each["value"] for each in described} == MEANINGLESS
        if kind == "klamm":
            assert all("It has no effect" in each["documentation"] for each in described)


@pytest.mark.klamm_only
def test_tiered_storage_is_refused_without_a_bucket(new_log):
    log, setting, value = new_log(), "remote.storage.enable", "true"
    with log.connect() as connection:
        creation = [new_topic("refused", 1, {setting: value})]
        change = [config_changes(TOPIC, log.topic.name, (SET, setting, value))]
        for (result,) in (
            connection.call("CreateTopics", 7, topics=creation)["topics"],
            connection.call("IncrementalAlterConfigs", 1, resources=change)["responses"],
        ):
            assert result["error_code"] == INVALID_CONFIG
            assert "remote.log.storage.url" in result["error_message"]
        log.configure(setting, configs(connection, TOPIC, log.topic.name)[setting])
