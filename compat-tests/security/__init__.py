"""TLS, SASL, ACLs and quotas, seen from outside. Every key and certificate is made by the run.

`differential/scenarios/security/` compares the same areas with Apache Kafka, reply by reply.
"""
