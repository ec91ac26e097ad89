"""The encoders, which own the layout of a network's inputs."""
