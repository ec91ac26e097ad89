"""From a file to a table, with one module for each format."""
