"""A seeded sequence of requests, which goes on until it has sent every version of its APIs."""

import random
from collections import defaultdict

from differential.versions import VERSIONS

# How many times its usual length a walk may take to get round to every version.
OVERTIME = 10


class Walk:
    """It sees only the oracle's replies, so a seed always gives the same requests."""

    # The APIs that it answers for, separated by blanks, and its usual length.
    APIS = ""
    STEPS = 0

    def __init__(self, pair, seed):
        print(f"to repeat this walk: --walk-seed {seed}")
        self.pair = pair
        self.random = random.Random(seed)
        self._decks = defaultdict(list)

    def step(self):
        raise NotImplementedError

    def run(self):
        wanted = {(api, version) for api in self.APIS.split() for version in VERSIONS[api]}
        for taken in range(self.STEPS * OVERTIME):
            if taken >= self.STEPS and wanted <= self.pair.exercised:
                return
            self.step()
        raise AssertionError(f"the walk never sent {sorted(wanted - self.pair.exercised)}")

    def version(self, api, oldest=0, newest=99):
        """Deals each version once, in a random order, before it deals any again."""
        deck = self._decks[api, oldest, newest]
        if not deck:
            deck += [each for each in VERSIONS[api] if oldest <= each <= newest]
            self.random.shuffle(deck)
        return deck.pop()

    def call(self, api, oldest=0, **fields):
        return self.pair.call(api, self.version(api, oldest), **fields)

    def weighted(self, weights):
        return self.random.choices(list(weights), list(weights.values()))[0]

    def one_of(self, *choices):
        return self.random.choice(choices)

    def some_of(self, choices, fewest=1, most=3):
        """Different ones, in a random order."""
        listed = list(choices)
        return self.random.sample(listed, self.random.randint(fewest, min(most, len(listed))))

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def rarely(self, odd, usual):
        return odd if self.chance(0.05) else usual
