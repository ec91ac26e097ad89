"""A traced program: its nodes, how code becomes one, and the passes that all engines share."""
