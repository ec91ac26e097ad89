"""A fitted model: its heads, its program and its file."""
