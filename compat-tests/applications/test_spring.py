"""Spring Kafka takes failed records through its retry topics, and into a dead-letter topic."""

from collections import defaultdict

from harness.calls import wait_until
from harness.probes import kcat
from transactions import views

FATES = {
    "good": ["done in orders"],
    "flaky": ["failed in orders", "done in orders-retry-200"],
    "bad": [
        "failed in orders",
        "failed in orders-retry-200",
        "failed in orders-retry-400",
        "buried in orders-dlt",
    ],
}


def test_each_order_is_retried_as_often_as_it_needs(new_cluster, new_app):
    cluster = new_cluster().start()
    views.create_topics(cluster, 2, "orders")
    expected = {f"{kind}-{number}": FATES[kind] for kind in FATES for number in range(10)}
    kcat(cluster.address, "-Ptorders", "-K:", input="\n".join(f"{it}:{it}" for it in expected))
    settings = f"bootstrap-servers={cluster.address}", "consumer.auto-offset-reset=earliest"
    app = new_app("spring", "spring", *(f"--spring.kafka.{each}" for each in settings)).start()

    def fates():
        app.assert_has_not_died()
        found = defaultdict(list)
        for line in (each for each in app.lines() if each.startswith("order ")):
            _, order, fate = line.split(" ", 2)
            found[order].append(fate)
        return found

    steps = sum(map(len, expected.values()))
    wait_until(lambda: sum(map(len, fates().values())) >= steps, "orders", seconds=180, pause=0.1)
    app.stop()
    assert fates() == expected
    assert sum(views.committed_offsets(cluster, "shop").values()) == len(expected)
    dead = kcat(cluster.address, "-Cetorders-dlt", "-f%k\\n").split()
    assert sorted(dead) == [order for order in expected if order.startswith("bad")]
