"""An idempotent producer of Apache Kafka's Java client, as a client of a workload."""

import subprocess
import threading
import time
from collections.abc import Iterable

from clients.catalog import DRIVER, JAVA
from clients.drivers.lines import Record
from durability.clients import Writer, parse_value
from durability.history import Placed, Value
from harness.login import login_at

SETTINGS = ["enable.idempotence=true", "acks=all", "retry.backoff.max.ms=200"]


class JavaWriter(Writer):
    def work(self) -> None:
        self._sent: list[Value] = []
        self._answered = 0
        command = [str(DRIVER), JAVA.name, "stream", self.broker.address, self.topic, *SETTINGS]
        command += JAVA.settings(login_at(self.broker.port))
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1) as driver:
            assert driver.stdin and driver.stdout
            listener = threading.Thread(target=self._listen, args=[driver.stdout])
            listener.start()
            try:
                while not self.stopping.wait(self.traffic.pause_seconds):
                    driver.stdin.writelines(self._next_lines())
                driver.stdin.close()
                if not self.abandoned:
                    assert driver.wait(60) == 0
            finally:
                driver.kill()
                listener.join()
        assert self.abandoned or self._answered == len(self._sent), "records are still unanswered"

    def _next_lines(self) -> Iterable[str]:
        if len(self._sent) - self._answered >= self.MAX_UNANSWERED:
            return
        for partition, data in self._burst():
            self._sent.append(parse_value(data))
            self.history.sent.add(self._sent[-1])
            yield Record(partition, 0, int(time.time() * 1000), None, data).line() + "\n"

    def _listen(self, lines: Iterable[str]) -> None:
        for line in lines:
            number, outcome = line.split(maxsplit=1)
            value = self._sent[int(number)]
            if outcome.startswith("failed"):
                self.errors.append(outcome)
            else:
                self.history.acked.append(Placed(value.partition, int(outcome), value))
                self.successes += 1
            self._answered += 1
