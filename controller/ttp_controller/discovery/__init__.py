"""Which cables and hosts there are, and whether they work."""
