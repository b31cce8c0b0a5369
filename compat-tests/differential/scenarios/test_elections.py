"""ElectLeaders, where every partition already has the only leader that it can have."""

from harness.admin_calls import PREFERRED, UNCLEAN, election_request

from differential.versions import every_version


@every_version("ElectLeaders")
def test_elect_leaders(pair, version):
    topic = pair.topic(partitions=2)
    for kind in (PREFERRED, UNCLEAN) if version else (PREFERRED,):
        for name, partitions in [
            (topic.name, [0, 1]),
            (topic.name, [1, 2, -1]),
            (topic.name, [0, 0]),
            (topic.name, []),
            (pair.name("unknown"), [0, 1]),
            ("bad name", [0]),
        ]:
            pair.call("ElectLeaders", version, **election_request(kind, name, partitions))
        pair.call("ElectLeaders", version, election_type=kind, topic_partitions=[])
        pair.call("ElectLeaders", version, election_type=kind, topic_partitions=None)


def test_unknown_kind_of_election(pair):
    pair.call("ElectLeaders", 2, **election_request(9, pair.topic().name))
    pair.call("ElectLeaders", 2, election_type=9, topic_partitions=None)
