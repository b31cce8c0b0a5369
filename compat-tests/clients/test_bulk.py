"""100 MB of real text through one partition, in and out by kcat."""

import filecmp
import subprocess

import pytest

from clients.admin import unique
from clients.catalog import CODECS
from clients.stored import stored_batches
from clients.text import write_real_text

# librdkafka sends a batch as it is if the codec would not shrink it, as with a few short lines.
TOO_SMALL_TO_SHRINK = 2048


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "sent"
    write_real_text(path, 100 << 20)
    yield path
    path.unlink()


@pytest.mark.parametrize("codec", CODECS)
def test_real_text_comes_out_byte_for_byte(broker, admin, text, tmp_path, codec):
    topic, group = admin.create_topic(), unique("group")
    kcat = ["kcat", "-q", "-b", broker.address]
    with text.open("rb") as lines:
        subprocess.run([*kcat, "-P", "-t", topic, "-z", codec], stdin=lines, check=True)

    batches = stored_batches(broker, topic)
    count = text.read_bytes().count(b"\n")
    assert sum(len(batch.offsets) for batch in batches) == count
    assert {batch.codec for batch in batches if batch.size > TOO_SMALL_TO_SHRINK} == {codec}

    received = tmp_path / "received"
    for mode in (["-C", "-t", topic], ["-G", group, "-X", "auto.offset.reset=earliest", topic]):
        with received.open("wb") as output:
            subprocess.run([*kcat, "-e", *mode], stdout=output, check=True)
        assert filecmp.cmp(text, received, shallow=False), f"kcat {mode[0]} printed other bytes"
        received.unlink()
    assert admin.committed(group) == {0: count}
    admin.delete_topic(topic)
