"""A block of a table becomes a block of a linear model's design."""
