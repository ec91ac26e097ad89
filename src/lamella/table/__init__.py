"""A table in memory, and what its cells say."""
