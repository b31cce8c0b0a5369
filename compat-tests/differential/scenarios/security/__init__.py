"""Scenarios for two brokers that ask for a login and have an authorizer."""
