"""Runs klamm and Apache Kafka in turns under the same load. Start it with scripts/bench."""
