"""Damage and its repair, backups, and the data of earlier releases."""
