"""What keeps the storm's clients from crashing the process that runs them."""

import pytest
from cli.witness import Witness
from confluent_kafka import KafkaError
from harness.cluster import Cluster

from chaos.clients import drain

pytestmark = pytest.mark.klamm_only


@pytest.fixture
def node(tmp_path):
    with Cluster("klamm", tmp_path, combined=1) as cluster:
        yield cluster[1]


def test_a_drained_producer_awaits_no_answer(node):
    witness = Witness(node.address)
    topic, producer = witness.create("t"), witness.producer({"transactional.id": "t"})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(topic, b"answered")
    assert producer.flush(60) == 0

    node.pause()
    errors = []
    producer.produce(topic, b"unanswered", on_delivery=lambda error, _: errors.append(error))
    assert producer.flush(0.5) == 1
    drain(producer)
    assert len(producer) == 0
    (error,) = errors
    assert error.code() in (KafkaError._PURGE_INFLIGHT, KafkaError._PURGE_QUEUE)
