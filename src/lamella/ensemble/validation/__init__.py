"""Which rows are held out, and the record of what was predicted for them."""
