"""A simulated city, for demonstrations and tests."""
