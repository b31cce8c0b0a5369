"""Applications built on Kafka's clients, and the tests that run other people's unchanged."""
