"""One mirror, through the command line, and the logs of both sides as a consumer fetches them."""

import json
from typing import Any

from cli.command import Klamm
from harness import calls
from harness.broker import Service
from harness.calls import Caller, Topic
from harness.cluster import wait_for
from harness.records import batch_of, read_batches
from harness.schema import Message
from harness.storage_calls import start_offset
from harness.transactions import describe_producers

HAS_PROBLEMS = 3


class Mirror:
    def __init__(self, target: Service, source: Service, *flags: object, name: str = "old"):
        self.klamm, self.name = Klamm(target.address), name
        self._flags = "--source", source.address, *flags

    def run(self, command: str, *flags: object) -> str:
        return self.klamm.run("mirror", command, self.name, *flags)

    def fails(self, command: str, *flags: object, code: int = 1) -> str:
        return self.klamm.fails("mirror", command, self.name, *flags, code=code)

    def create(self, *flags: object) -> str:
        return self.run("create", *self._flags, *flags)

    def catch_up(self) -> Any:
        return json.loads(self.run("status", "--wait", "--json"))

    def start(self, *flags: object) -> "Mirror":
        self.create(*flags)
        self.catch_up()
        return self

    def status(self) -> Any:
        done = self.klamm.attempt("mirror", "status", self.name, "--json")
        status = json.loads(done.stdout)
        assert done.returncode == (HAS_PROBLEMS if status["problems"] else 0), done.stderr
        return status

    def wait_for_remark(self, kind: str, words: str) -> str:
        """Returns the subject of the problem or warning that has these words."""

        def find() -> str | None:
            remarks = self.status()[kind]
            print(remarks)
            return next((it["subject"] for it in remarks if words in it["message"]), None)

        return wait_for(find, words)


def batches(caller: Caller, topic: str, partition: int = 0) -> list[Message]:
    """Every batch below the high watermark, with its header's fields."""
    found: list[Message] = []
    offset = start_offset(caller, Topic(topic), partition)
    while True:
        reply = calls.fetch(caller, Topic(topic), offset, partition)
        assert reply["error_code"] == 0, reply
        if offset >= reply["high_watermark"]:
            return found
        found += read_batches(reply["records"])
        offset = found[-1]["base_offset"] + found[-1]["last_offset_delta"] + 1


def values(caller: Caller, topic: str) -> dict[int, bytes]:
    return {it["offset"]: it["value"] for each in batches(caller, topic) for it in each["records"]}


def write(caller: Caller, topic: Topic, *records: bytes, **options: Any) -> None:
    assert calls.produce(caller, topic, batch_of(*records, **options))["error_code"] == 0


def commit(caller: Caller, group: str, topic: Topic, offset: int, **extra: Any) -> None:
    request = calls.commit_request(group, Topic(topic.name), {0: offset}, **extra)
    reply = caller.call("OffsetCommit", 8, **request)
    assert reply["topics"][0]["partitions"][0]["error_code"] == 0, reply


def active_producers(caller: Caller, topic: str) -> list[Message]:
    return list(describe_producers(caller, Topic(topic))["active_producers"])
