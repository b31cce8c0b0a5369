"""Other people's test suites, fetched when they are run, and the page made from the results."""
