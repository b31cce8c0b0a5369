"""Java's KafkaShareConsumer, as Kafka's console consumer runs it."""

from clients.tools import run_tool
from harness.calls import wait_until
from harness.records import Record

from queues.scene import SETTINGS, Queue

CONSUME = "console-share-consumer --group workers --topic jobs"


def test_released_records_come_again_and_accepted_ones_do_not(new_broker):
    queue = Queue(new_broker(SETTINGS).start())
    queue.add(Record(b"first"), Record(b"second"))

    def consume(options):
        shown = "--max-messages 2 --formatter-property print.delivery=true"
        return run_tool(queue.broker.address, f"{CONSUME} {shown} {options}").splitlines()

    assert consume("--release") == ["Delivery:1\tfirst", "Delivery:1\tsecond"]
    assert consume("") == ["Delivery:2\tfirst", "Delivery:2\tsecond"]
    wait_until(lambda: queue.lag() == 0, "the records to be finished")
    assert queue.available() == {}
