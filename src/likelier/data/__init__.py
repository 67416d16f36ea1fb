"""A user's table becomes blocks."""
