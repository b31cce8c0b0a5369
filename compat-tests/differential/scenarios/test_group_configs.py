"""The settings of a group."""

from harness.admin_calls import APPEND, DELETE, GROUP, SET, config_changes

from differential.configs import (
    HEARTBEAT,
    SESSION,
    alter,
    change,
    describe,
    replace,
    settings,
    wait_for_value,
)
from differential.versions import VERSIONS


def test_changes(pair):
    group = GROUP, pair.name("group")
    for version in VERSIONS["DescribeConfigs"]:
        describe(pair, version, group, include_synonyms=True)
    for version in VERSIONS["IncrementalAlterConfigs"]:
        change(pair, group, SET, SESSION, "50000", "50000", version=version)
        change(pair, group, SET, HEARTBEAT, "6000", "6000", version=version)
        describe(pair, 4, group, (GROUP, pair.name("other")), keys=[SESSION, HEARTBEAT])
        change(pair, group, DELETE, SESSION, None, "45000", version=version)
        change(pair, group, DELETE, HEARTBEAT, None, "5000", version=version)


def test_replacement(pair):
    group = GROUP, pair.name("group")
    for setting, value in (SESSION, "50000"), (HEARTBEAT, "6000"):
        replace(pair, settings(*group, (setting, value)))
        wait_for_value(pair, group, setting, value)
        describe(pair, 4, group, keys=[SESSION, HEARTBEAT], include_synonyms=True)


def test_values(pair):
    name = pair.name("group")
    for setting, values in {
        SESSION: ["45000", "60000", " 50000", "44999", "60001", "0", "long", "", None],
        HEARTBEAT: ["5000", "15000", "4999", "15001", "-1"],
        "group.consumer.session.timeout.ms": ["50000"],
        "retention.ms": ["1"],
    }.items():
        for value in values:
            alter(pair, config_changes(GROUP, name, (SET, setting, value)), validate_only=True)
    alter(pair, config_changes(GROUP, name, (APPEND, SESSION, "50000")))
    alter(pair, config_changes(GROUP, name, (DELETE, "no.such.config", None)))
    pair.topic("later")
    describe(pair, 4, (GROUP, name), keys=[SESSION, HEARTBEAT])


def test_names(pair):
    for name in ("", pair.name("any text, even ключ")):
        alter(pair, config_changes(GROUP, name, (SET, SESSION, "50000")), validate_only=True)
        describe(pair, 4, (GROUP, name), keys=[SESSION])
