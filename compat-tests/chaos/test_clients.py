"""What keeps the storm's clients from crashing the process that runs them."""

import signal

import pytest
from cli.witness import Witness
from confluent_kafka import KafkaError

from chaos.clients import drain

pytestmark = pytest.mark.klamm_only


def test_a_drained_producer_awaits_no_answer(new_broker):
    broker = new_broker().start()
    witness = Witness(broker.address)
    topic, producer = witness.create("t"), witness.producer({"transactional.id": "t"})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(topic, b"answered")
    assert producer.flush(60) == 0

    broker.process.send_signal(signal.SIGSTOP)
    errors = []
    producer.produce(topic, b"unanswered", on_delivery=lambda error, _: errors.append(error))
    assert producer.flush(0.5) == 1
    drain(producer)
    assert len(producer) == 0
    (error,) = errors
    assert error.code() in (KafkaError._PURGE_INFLIGHT, KafkaError._PURGE_QUEUE)
