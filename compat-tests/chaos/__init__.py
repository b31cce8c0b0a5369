"""Real processes and real clients under faults, for as long as one likes: `scripts/chaos`."""
