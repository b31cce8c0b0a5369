"""The commands that call a cluster. librdkafka checks what they did."""
