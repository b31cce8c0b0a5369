"""Each codec as each client writes it. They frame snappy, lz4 and zstd in different ways."""

import functools
from typing import NamedTuple

import pytest
from confluent_kafka.admin import OffsetSpec

from clients.admin import unique
from clients.catalog import CLIENTS, CODECS, FRANZ_GO
from clients.samples import by_partition, plain, without_times
from clients.stored import stored_batches

PAIRS = [(codec, client) for codec in CODECS for client in CLIENTS if codec in client.codecs]


class Written(NamedTuple):
    topic: str
    records: list


@pytest.fixture(scope="module")
def written(broker, admin):
    """Gives the topic of a codec. Partition N holds what CLIENTS[N] wrote in that codec."""

    @functools.cache
    def write(codec):
        topic, sent = admin.create_topic(len(CLIENTS)), []
        for partition, client in enumerate(CLIENTS):
            if codec in client.codecs:
                records = plain(partition, 300)
                client.produce(broker, topic, records, codec=codec)
                sent += records
        # kcat picks its own timestamps, so they have to be read back.
        received = by_partition(FRANZ_GO.consume(broker, topic, unique("group"), len(sent)))
        assert without_times(received) == without_times(sent)
        pairs = zip(sent, received, strict=True)
        return Written(topic, [a if CLIENTS[a.partition].sets_timestamps else b for a, b in pairs])

    return write


@pytest.mark.parametrize(("codec", "writer"), PAIRS, ids=str)
def test_batches_are_stored_in_the_writers_codec(broker, written, codec, writer):
    batches = stored_batches(broker, written(codec).topic, CLIENTS.index(writer))
    assert {batch.codec for batch in batches} == {codec}


@pytest.mark.parametrize(("codec", "reader"), PAIRS, ids=str)
def test_a_client_reads_what_all_clients_wrote(broker, written, codec, reader):
    topic, records = written(codec)
    assert by_partition(reader.consume(broker, topic, unique("group"), len(records))) == records


@pytest.mark.parametrize(("codec", "writer"), PAIRS, ids=str)
def test_a_time_finds_the_first_record_at_or_after_it(broker, admin, written, codec, writer):
    topic, partition = written(codec).topic, CLIENTS.index(writer)
    records = [each for each in written(codec).records if each.partition == partition]
    # The largest batch is sure to have records inside it that no batch header points to.
    batch = max(stored_batches(broker, topic, partition), key=lambda each: len(each.offsets))
    assert len(batch.offsets) > 2
    chosen = records[::23] + [records[offset] for offset in batch.offsets[:8]]
    newest = max(each.timestamp for each in records)
    times = {1, newest, newest + 1} | {each.timestamp + step for each in chosen for step in (0, 1)}

    for time in sorted(times):
        later = ((each.offset, each.timestamp) for each in records if each.timestamp >= time)
        expected = next(later, (-1, -1))
        assert admin.look_up(topic, partition, OffsetSpec.for_timestamp(time)) == expected, time

    first_newest = next(each.offset for each in records if each.timestamp == newest)
    assert admin.look_up(topic, partition, OffsetSpec.max_timestamp()) == (first_newest, newest)
