"""Unchanged serializers, against three nodes."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from cli.command import Klamm
from cli.witness import Witness
from confluent_kafka.schema_registry import header_schema_id_serializer
from harness.cluster import wait_for

from schemas.registry import RefusedError, Registry, record
from schemas.serializers import FORMATS, FranzGo, JavaScript, Python

pytestmark = pytest.mark.klamm_only

STRICT = {"confluent.value.schema.validation": "true", "schema.validation.mode": "record"}


def an_order(number):
    return {"id": number, "customer": {"name": f"Zoë {number}"}}


def test_each_client_reads_what_each_writes_through_kills(new_cluster):
    cluster = new_cluster().start()
    urls = ",".join(Registry(node).url for node in cluster.brokers)
    numbers, written = itertools.count(1), []
    with ExitStack() as stack:
        clients = [stack.enter_context(closing(it(urls))) for it in (Python, JavaScript, FranzGo)]

        def write_and_read():
            for format, client in itertools.product(FORMATS, clients):
                number = next(numbers)
                value = client.serialize(format, f"orders-{number}", an_order(number))
                written.append((format, number, value))
            for (format, number, value), client in itertools.product(written[-18:], clients):
                assert client.deserialize(format, f"orders-{number}", value) == an_order(number)

        write_and_read()
        # The leader of the registry's topic dies, and then the node that the clients ask first.
        for victim in cluster.leader("_schemas"), cluster.brokers[0]:
            victim.kill()
            write_and_read()
            victim.start()
            cluster.wait_for_isr("_schemas")

    # All clients give the same schema in layouts of their own.
    assert len({(format, value[:5]) for format, _, value in written}) == len(FORMATS)
    klamm, witness = Klamm(cluster.address), Witness(cluster.address)
    for _, number, value in written[-9:]:
        topic = witness.create(f"orders-{number}", config=STRICT)
        klamm.run("produce", topic, "--input", "whole", input=value)
        assert json.loads(klamm.run("consume", topic)) == an_order(number)


@pytest.mark.parametrize("format", FORMATS)
def test_a_guid_in_a_header_names_the_schema(broker, registry, klamm, name, format):
    client, headers = Python(registry.url), []
    in_header = {"schema.id.serializer": header_schema_id_serializer}
    value = client.serialize(format, name, an_order(1), headers, **in_header)
    assert [key for key, _ in headers] == ["__value_schema_id"]
    assert client.deserialize(format, name, value, headers) == an_order(1)

    witness = Witness(broker.address)
    producer = witness.producer()
    producer.produce(witness.create(name, config=STRICT), value, headers=headers)
    assert producer.flush(60) == 0
    assert json.loads(klamm.run("consume", name)) == an_order(1)


def test_no_id_is_given_twice_whichever_brokers_are_asked(new_cluster):
    cluster = new_cluster().start()
    given, is_over = [], False

    def register_until_over(node, worker):
        registry = Registry(node)
        for number in itertools.takewhile(lambda _: not is_over, itertools.count()):
            # Pairs of workers on different brokers race for the same subjects.
            name = f"R{worker // 2}_{number}"
            try:
                given.append((registry.register(name, record(name)), name))
            except RefusedError as refusal:
                assert refusal.status == 503
            except OSError:
                wait_for(lambda: is_over or node.is_ready(), "a restart")

    def wait_for_more():
        goal = len(given) + 150
        wait_for(lambda: len(given) >= goal, "registrations")

    with ThreadPoolExecutor(6) as pool:
        workers = [pool.submit(register_until_over, cluster.brokers[it % 3], it) for it in range(6)]
        try:
            for _ in range(2):
                wait_for_more()
                (leader := cluster.leader("_schemas")).kill()
                wait_for_more()
                leader.start()
                cluster.wait_for_isr("_schemas")
        finally:
            is_over = True
        for worker in workers:
            worker.result()

    pairs = set(given)
    assert len(pairs) == len({id for id, _ in pairs}) == len({name for _, name in pairs})
    for node in cluster.brokers:
        assert pairs <= {(it["id"], it["subject"]) for it in Registry(node).get("/schemas")}
