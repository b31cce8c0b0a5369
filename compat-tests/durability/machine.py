"""A broker on a disk that can lose power."""

from harness.broker import Broker

from durability.disk import Disk


class Machine:
    def __init__(self, broker: Broker, disk: Disk):
        self.broker = broker
        self.disk = disk
        # The broker creates its data directory, so that directory's own name needs a sync too.
        broker.data = broker.settings["log.dirs"] = disk.root / "data"

    def start(self) -> None:
        self.broker.start(self.disk.env())

    def lose_power(self) -> None:
        self.broker.kill()
        self.disk.lose_power()

    def lose_power_while_starting(self, at_sync: int) -> bool:
        """Returns False if the start needed fewer syncs, so that the power went only after it."""
        try:
            self.broker.start(self.disk.env(kill_at_sync=at_sync))
        except RuntimeError:
            if not self.disk.killed_at_sync():
                raise
        self.broker.kill()
        interrupted = self.disk.killed_at_sync()
        self.disk.lose_power()
        return interrupted
