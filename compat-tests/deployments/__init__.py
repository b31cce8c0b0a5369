"""Files and environments that were written for Apache Kafka, and for its container images."""
