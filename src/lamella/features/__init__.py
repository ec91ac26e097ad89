"""From a table or from images to the inputs of a network."""
