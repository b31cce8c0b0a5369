"""Clusters of real processes: forming, replication, failover and maintenance."""
