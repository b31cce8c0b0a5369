"""Reads the records of `__consumer_offsets`."""

from harness.calls import OFFSETS_TOPIC, Topic, describe_topic, fetch
from harness.records import read_records
from harness.schema import Reader

# The first two bytes of a key.
OFFSET_COMMIT, GROUP_METADATA = 1, 2


class Fields(Reader):
    """A key or a value. Values are flexible from version 4."""

    def __init__(self, data):
        super().__init__(data)
        self.version = self.number("h")

    def length(self, code):
        return self.unsigned_varint() - 1 if self.version >= 4 else self.number(code)

    def string(self):
        length = self.length("h")
        return None if length < 0 else self.take(length).decode()

    def blob(self):
        return self.take(self.length("i"))

    def skip_tags(self):
        for _ in range(self.unsigned_varint() if self.version >= 4 else 0):
            self.unsigned_varint()
            self.take(self.unsigned_varint())


def java_hash(text):
    value = 0
    for character in text:
        value = (31 * value + ord(character)) % 2**32
    return value - 2**32 if value >= 2**31 else value


def records_of(connection, group, kind):
    """The rest of each key and the value, from the partition where Kafka keeps the group."""
    count = len(describe_topic(connection, OFFSETS_TOPIC)["partitions"])
    found = fetch(connection, Topic(OFFSETS_TOPIC), partition=abs(java_hash(group)) % count)
    keyed = [(Fields(each["key"]), each["value"]) for each in read_records(found["records"])]
    return [(key, value) for key, value in keyed if key.version == kind and key.string() == group]
