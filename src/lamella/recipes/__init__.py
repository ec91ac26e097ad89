"""From the options that a user gives to a complete recipe, and from a recipe to a network."""
