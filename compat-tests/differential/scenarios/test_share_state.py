"""The calls with which brokers keep a share group's state at the share coordinator."""

from differential.groups import assignable_topic
from differential.versions import VERSIONS, every_version
from differential.walk import Walk

INITIALIZE, READ, WRITE, DELETE, SUMMARY = APIS = [
    "InitializeShareGroupState",
    "ReadShareGroupState",
    "WriteShareGroupState",
    "DeleteShareGroupState",
    "ReadShareGroupStateSummary",
]


def call(pair, api, version, topic, **fields):
    topics = [{"topic_id": topic.id, "partitions": [{"partition": 0} | fields]}]
    pair.call(api, version, group_id=pair.name("group"), topics=topics)


def batch(first, last, state, count=1):
    offsets = {"first_offset": first, "last_offset": last}
    return offsets | {"delivery_state": state, "delivery_count": count}


def live_and_die(pair, api, version):
    """Takes one partition's state through every call, with `api` in `version`."""
    versions = {each: VERSIONS[each][-1] for each in APIS} | {api: version}
    topic = assignable_topic(pair)
    progress = {"start_offset": 2, "state_batches": [batch(2, 3, 0), batch(5, 6, 2)]}
    for each, fields in (
        (SUMMARY, {}),
        (READ, {}),
        (WRITE, progress),
        (INITIALIZE, {"state_epoch": 2, "start_offset": 1}),
        (INITIALIZE, {"state_epoch": 1}),
        (READ, {"leader_epoch": 3}),
        (READ, {"leader_epoch": 2}),
        (WRITE, progress | {"state_epoch": 2, "leader_epoch": 2}),
        (WRITE, progress | {"state_epoch": 1, "leader_epoch": 3}),
        (WRITE, progress | {"state_epoch": 2, "leader_epoch": 3, "delivery_complete_count": 2}),
        (READ, {"leader_epoch": 3}),
        (SUMMARY, {"leader_epoch": 3}),
        (DELETE, {"partition": 1}),
        (DELETE, {}),
        (SUMMARY, {}),
    ):
        call(pair, each, versions[each], topic, **fields)


@every_version(INITIALIZE)
def test_initialize(pair, version):
    live_and_die(pair, INITIALIZE, version)


@every_version(READ)
def test_read(pair, version):
    live_and_die(pair, READ, version)


@every_version(WRITE)
def test_write(pair, version):
    live_and_die(pair, WRITE, version)


@every_version(DELETE)
def test_delete(pair, version):
    live_and_die(pair, DELETE, version)


@every_version(SUMMARY)
def test_summary(pair, version):
    live_and_die(pair, SUMMARY, version)


class StateWalk(Walk):
    """One leader writes overlapping changes, and reads back what they add up to."""

    APIS = " ".join(APIS)
    STEPS = 60

    def __init__(self, pair, seed):
        super().__init__(pair, seed)
        self.topic = assignable_topic(pair)
        self.start = 0
        self.send(INITIALIZE)

    def send(self, api, **fields):
        call(self.pair, api, self.version(api), self.topic, **fields)

    def step(self):
        api = self.weighted({WRITE: 6, READ: 3, SUMMARY: 1, DELETE: 1})
        if api == WRITE:
            self.start += self.one_of(0, 0, 1, 3)
            first = self.start + self.random.randrange(10)
            batches = [batch(first, first + self.random.randrange(4), 2)]
            self.send(WRITE, start_offset=self.start, state_batches=batches)
        else:
            self.send(api)
        if api == DELETE:
            self.send(INITIALIZE, start_offset=self.start)


def test_state_walk(pair, seed):
    StateWalk(pair, seed).run()
