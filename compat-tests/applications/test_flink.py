"""A Flink job reads a topic and writes another, exactly once."""

from collections import Counter

from harness.calls import wait_until
from harness.probes import kcat
from transactions import views
from transactions.traffic import Reader, read_all

PARTITIONS = 4


def test_counts_are_exact_though_the_job_fails_and_a_broker_dies(new_cluster, new_app, random):
    cluster = new_cluster({"min.insync.replicas": 2}).start()
    views.create_topics(cluster, PARTITIONS, "words", "counts")
    job, sent = new_app("flink", "flink", cluster.address, "words", "counts").start(), []

    def count(*last):
        words = [*(f"word-{random.randrange(50)}" for _ in range(3000)), *last]
        kcat(cluster.address, "-Ptwords", "-Xenable.idempotence=true", input="\n".join(words))
        sent.extend(words)
        wait_until(
            lambda: job.assert_has_not_died() or len(output.records) >= len(sent),
            "the counts",
            seconds=180,
            pause=0.1,
        )

    with Reader(cluster, "counts", PARTITIONS) as output:
        count()
        count("crash")
        cluster.leader("counts").kill()
        count()

    assert job.lines() == ["crashing"]
    expected = [f"{word} {n + 1}" for word, times in Counter(sent).items() for n in range(times)]
    stored = [each.value for each in read_all(cluster, "counts", PARTITIONS)]
    assert sorted(stored) == sorted(expected)
    wait_until(
        lambda: sum(views.committed_offsets(cluster, "count").values()) == len(sent), "its offsets"
    )
