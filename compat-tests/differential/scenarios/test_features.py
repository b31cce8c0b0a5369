"""UpdateFeatures. The scenarios share their Kafka, so what it would change is only validated."""

from harness.admin_calls import SAFE_DOWNGRADE, UNSAFE_DOWNGRADE, feature_update

from differential.versions import every_version


def finalized_levels(pair):
    reply = pair.call("ApiVersions", 4, client_software_name="a", client_software_version="1")
    return {each["name"]: each["max_version_level"] for each in reply["finalized_features"]}


@every_version("UpdateFeatures")
def test_updates_that_change_nothing(pair, version):
    def update(*updates):
        listed = [feature_update(*each) for each in updates]
        pair.call("UpdateFeatures", version, feature_updates=listed)

    levels = finalized_levels(pair)
    update()
    for name, level in levels.items():
        for wanted in level, level + 1, -1:
            update((name, wanted))
    update(("transaction.version", 1))
    for unknown in "no.such.version", "":
        update((unknown, 1))
        update((unknown, 0))
    current, too_high = ("group.version", 1), ("group.version", 9)
    update(current, ("transaction.version", 2))
    update(("no.such.version", 1), current)
    for first, last in (current, current), (too_high, current), (current, too_high):
        update(first, last)
    assert finalized_levels(pair) == levels


def test_downgrades(pair):
    for name, level in finalized_levels(pair).items():
        for kind in 0, SAFE_DOWNGRADE, UNSAFE_DOWNGRADE, 4:
            for wanted in level, level - 1:
                updates = [feature_update(name, wanted, kind)]
                pair.call("UpdateFeatures", 2, feature_updates=updates, validate_only=True)
