"""A properties file means what it means to Java."""

import pytest

from deployments.container import check
from deployments.oracle import MALFORMED, UNSET, java_reads

pytestmark = pytest.mark.klamm_only

NAME = "broker.rack"
EXAMPLES = [
    "# It was in C:\\users\\pat\nbroker.rack=a",
    "! A comment does not go on \\\nbroker.rack=a",
    "broker.rack=a\\\n  #b\\\n\n#c",
    "\\\n# C:\\users\nbroker.rack=a\\",
    "broker.rack=\\ud83d\\ude00 \\u00e4 ä",
    "broker.rack=C:\\users",
    "broker.rack=\\u00\\\n  e4",
    "broker\\.ra\\\r\n\tck \f: = a",
    "broker.rack\\=a=b",
    "broker.rack=a\rbroker.rack b\\\\\r",
    "broker.rack",
]
STARTS = ["", "", "", " \t", "#", "!", "\\\n", "x=y\\\\\n"]
SEPARATORS = ["=", "=", ":", " ", " = ", "\t:\f", "==", " :=", "\\\n ="]
PIECES = [
    *"ab =:#!\tä😀",
    *["\\\\", "\\n", "\\t", "\\=", "\\q", "\\ x", "\\u0041", "\\ud83d\\ude00", "\\u00g1"],
    *["\\\n", "\\\r\n  ", "\\\r\t#"],
]
ENDS = ["\n", "\r\n", "\r", "\n\n", "\\\n\n"]


def random_text(random):
    def line():
        value = "".join(random.choices(PIECES, k=random.randrange(6)))
        text = random.choice(STARTS) + NAME + random.choice(SEPARATORS) + value
        # A comment ends at its first line break. The rest could be a name that is not ASCII.
        return text.splitlines()[0] if text[0] in "#!" else text

    lines = [line() for _ in range(random.randint(1, 2))]
    return random.choice(ENDS).join(lines) + random.choice(["", "\\", *ENDS])


def klamm_reads(file):
    given, log = check(file)
    if given is None:
        return MALFORMED if "four hex digits" in log else log
    return given.get(NAME, UNSET)


def test_files_are_read_as_by_java(random, full, tmp_path):
    texts = EXAMPLES + [random_text(random) for _ in range(3000 if full else 150)]
    files = [tmp_path / str(number) for number in range(len(texts))]
    for file, text in zip(files, texts, strict=True):
        file.write_bytes(text.encode())
    outcomes = zip(texts, java_reads(NAME, files), map(klamm_reads, files), strict=True)
    assert [(text, java, klamm) for text, java, klamm in outcomes if java != klamm] == []
