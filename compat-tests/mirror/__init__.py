"""`klamm mirror`, from Apache Kafka and between two klamm clusters."""
