"""Share groups as work queues: what the differential tests cannot compare."""
