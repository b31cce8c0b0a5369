"""Two workers of Kafka Connect move a file into a topic, exactly once, and out of it again."""

from clients.text import write_real_text
from harness.calls import wait_until

from transactions import views
from transactions.connect import Worker
from transactions.traffic import read_all

SIZE = 4_000_000
PATIENCE = {"seconds": 180, "pause": 0.1}


def two_halves_of_real_text(home):
    write_real_text(home / "text", SIZE)
    # The connectors take lines of UTF-8, and end each with a line feed.
    lines = (home / "text").read_text(errors="replace").encode().splitlines(keepends=True)
    return b"".join(lines[: len(lines) // 2]), b"".join(lines[len(lines) // 2 :])


def test_a_file_goes_in_and_out_though_a_worker_and_a_broker_die(cluster, new_app, tmp_path):
    workers = {each.id: each for each in (Worker(cluster, tmp_path, new_app) for _ in range(2))}
    for worker in workers.values():
        worker.app.start()
    first_half, second_half = two_halves_of_real_text(tmp_path)
    source, sink = tmp_path / "in.txt", tmp_path / "out.txt"
    source.write_bytes(first_half)
    views.create_topics(cluster, 1, "lines")

    def wait_until_copied(asking):
        def is_copied():
            asking.runner_of("reader"), asking.runner_of("writer")
            return sink.exists() and sink.stat().st_size >= source.stat().st_size

        wait_until(is_copied, "the copy", **PATIENCE)
        assert sink.read_bytes() == source.read_bytes()

    wait_until(lambda: all(w.ask("/health") for w in workers.values()), "the workers", **PATIENCE)
    reader = {"connector.class": "FileStreamSource", "file": str(source), "topic": "lines"}
    writer = {"connector.class": "FileStreamSink", "file": str(sink), "topics": "lines"}
    reader["exactly.once.support"] = "required"
    wait_until(lambda: worker.ask("/connectors/reader/config", reader), "the source", **PATIENCE)
    wait_until(lambda: worker.ask("/connectors/writer/config", writer), "the sink", **PATIENCE)
    wait_until_copied(worker)

    # A sink writes at least once, so it would repeat lines whose offsets it had not committed.
    last = read_all(cluster, "lines", 1)[-1].offset
    wait_until(
        lambda: views.committed_offsets(cluster, "connect-writer").get(("lines", 0), 0) > last,
        "the sink's offsets",
        **PATIENCE,
    )
    workers.pop(worker.runner_of("reader")).app.kill()
    cluster.leader("lines").kill()
    with source.open("ab") as file:
        file.write(second_half)
    (survivor,) = workers.values()
    wait_until_copied(survivor)

    assert survivor.runner_of("reader") == survivor.runner_of("writer") == survivor.id
    stored = read_all(cluster, "lines", 1)
    assert "".join(each.value + "\n" for each in stored).encode() == first_half + second_half
    assert stored[-1].offset >= len(stored), "no markers lie between the lines"
    print(f"{len(stored)} lines, {source.stat().st_size} bytes")
