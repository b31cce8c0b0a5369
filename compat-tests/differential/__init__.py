"""Sends the same requests to Apache Kafka, the oracle, and to klamm, and compares the replies.

- `scenarios/`: the requests, one file for each area. They need no assertions of their own: a
  scenario fails if any reply differed, and lists every step that did.
- `test_first_calls.py`: each API as the very first call to a new cluster.
- `pair.py`: a connection to both brokers at once.
- `configs.py`, `groups.py`, `logs.py`, `queues.py`, `streams.py`: steps that scenarios share.
- `walk.py`: what the seeded random walks have in common. Between them they send every version.
- `compare.py`: what counts as the same reply.
- `ids.py`: the ids that each broker makes up, matched one to one.
- `deliberate.py`: the differences that klamm means to have.
- `versions.py`: the API versions that the scenarios cover. A new API starts here.

`pytest compat-tests/differential` takes these options:

- `--kafka-twice` puts a second Kafka in klamm's place and excuses no difference, which shows that
  the scenarios are deterministic.
- `--show-replies -s` prints what Kafka answers to each request.
- `--walk-seed N` runs the random walks from that seed alone. `--full` runs more seeds.
"""
