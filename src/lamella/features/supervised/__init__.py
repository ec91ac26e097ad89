"""Features that are learned from the target, and so must be cross-fitted for the training rows."""
