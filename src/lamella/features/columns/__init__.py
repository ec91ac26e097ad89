"""The kinds of column. Each decides in training what its cells mean, and only applies that later."""
