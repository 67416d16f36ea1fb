"""What a target can be: one class for each distribution, with all that depends on which it is."""
